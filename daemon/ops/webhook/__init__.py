"""Posting events to another service."""
