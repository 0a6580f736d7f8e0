"""Training the linear scorer."""
