"""The two papers' tables and figures, behind `resight reproduce`."""
