"""Folding new rows into a trained default model, without the rows that it was trained on."""
