"""Galleries: what they hold, where they are stored, and how they are searched."""
