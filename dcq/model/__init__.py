"""A fitted model: its outputs, its explanations and its file."""
