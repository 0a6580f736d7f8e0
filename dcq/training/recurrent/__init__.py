"""Training the recurrent scorer."""
