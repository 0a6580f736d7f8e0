"""From raw text to tokens and tags."""
