"""Training label trees."""
