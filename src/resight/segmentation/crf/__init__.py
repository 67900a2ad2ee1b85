"""Dense CRF refinement of masks."""
