"""Runs a model directory on the CPU or a GPU."""
