"""Turn texts into scores, scores into probabilities, and probabilities into labels."""
