"""Storage and search backends."""
