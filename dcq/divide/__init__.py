"""Dividing a corpus into clusters, and routing texts to them."""
