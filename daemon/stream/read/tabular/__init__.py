"""Readers for delimited text, JSON Lines and Parquet."""
