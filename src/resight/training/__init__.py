"""Recipes, data loading, augmentation, tasks and the training loop."""
