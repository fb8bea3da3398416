"""The registry of versions, samples and events, and the blobs that they point to."""
