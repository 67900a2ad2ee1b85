"""Person masks: prediction, boxes and output files."""
