"""Training the scorer on a pretrained encoder's vectors."""
