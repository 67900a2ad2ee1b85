"""Multi-object tracking, without I/O."""
