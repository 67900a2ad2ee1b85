"""Network definitions and losses. This package does no file I/O and reads no recipes."""
