"""Turning scores into probabilities, and probabilities into labels."""
