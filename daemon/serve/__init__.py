"""Answering requests from exported graphs. Nothing here imports Keras."""
