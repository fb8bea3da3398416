"""Data augmentation, and matching the statistics of one set of images to those of another."""
