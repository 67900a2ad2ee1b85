"""Evaluating and calibrating models on labelled datasets."""
