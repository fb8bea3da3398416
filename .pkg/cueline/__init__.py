"""Keeps a deployed Keras model accurate while its inputs drift, without new labels."""
