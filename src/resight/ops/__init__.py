"""Box, similarity and batching operations."""
