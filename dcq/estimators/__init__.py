"""The public estimators, and ready ones from published experiments."""
