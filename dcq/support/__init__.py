"""Errors, checks and other small things that any layer may need."""
