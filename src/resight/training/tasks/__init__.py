"""Batches, losses and validation for each training task."""
