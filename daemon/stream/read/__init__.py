"""The readers behind `files`: arrays, tables and images."""
