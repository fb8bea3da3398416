"""Backup, restore, garbage collection, verification and upgrades."""
