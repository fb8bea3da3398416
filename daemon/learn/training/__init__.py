"""Training loops, and the models that they train."""
