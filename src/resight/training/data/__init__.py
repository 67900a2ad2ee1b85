"""Loading and sampling training data."""
