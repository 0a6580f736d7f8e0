"""An independent scikit-learn classifier for each cluster, on named terms."""
