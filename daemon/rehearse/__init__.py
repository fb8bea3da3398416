"""The rehearsal: which methods suit a problem, tried on its source without Keras."""
