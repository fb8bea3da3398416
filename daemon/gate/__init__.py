"""The gate: label-free checks before and after training. It uses NumPy, and never Keras."""
