"""The default classifier, which weighs the scores of several scorers."""
