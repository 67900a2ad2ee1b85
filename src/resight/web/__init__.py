"""The web page and its HTTP API: a thin front on the public functions."""
