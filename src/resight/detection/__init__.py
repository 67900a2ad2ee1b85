"""Person detection and motion gating."""
