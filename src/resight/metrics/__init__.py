"""Scores of a ranking. NumPy only."""
