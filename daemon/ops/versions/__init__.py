"""Making versions, and changing which one is live."""
