"""The running daemon: its schedule, its training worker and failover."""
