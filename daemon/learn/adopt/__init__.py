"""Adopting a user's Keras model as version 1."""
