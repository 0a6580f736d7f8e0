"""Ways to divide a corpus into clusters."""
