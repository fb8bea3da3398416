"""Estimating each domain's accuracy, and announcing a fall."""
