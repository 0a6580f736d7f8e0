"""From tokens to features, and from features to classifiers."""
