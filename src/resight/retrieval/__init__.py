"""Queries, ranking, relevance feedback and clustering."""
