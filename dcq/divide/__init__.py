"""Distances, medoids, and routing texts to clusters."""
