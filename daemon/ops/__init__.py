"""What an operator can do, written once. The command line calls these."""
