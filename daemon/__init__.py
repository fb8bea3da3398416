"""The daemon: everything but the store."""
