"""Readers that turn directories and lists into labelled samples."""
