"""Readers for image files, folders of them, and their manifests."""
