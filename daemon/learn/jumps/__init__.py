"""Crossing a jump, where no samples lie between what the model knows and what now arrives."""
