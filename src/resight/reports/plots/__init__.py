"""Charts and figures rendered as images."""
