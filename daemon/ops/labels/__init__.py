"""Asking for labels, and acting on those that come back."""
