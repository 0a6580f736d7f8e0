"""The linear scorer: hashed n-grams under one-against-rest SVMs."""
