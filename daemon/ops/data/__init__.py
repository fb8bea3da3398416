"""Commands that take a file of samples."""
