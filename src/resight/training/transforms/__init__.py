"""Batched data augmentation."""
