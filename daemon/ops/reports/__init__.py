"""Read-only reports on the store."""
