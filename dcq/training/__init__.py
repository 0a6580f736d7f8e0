"""The task graphs that train a model."""
