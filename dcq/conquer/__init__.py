"""From texts to scores, from scores to probabilities, and from those to labels."""
