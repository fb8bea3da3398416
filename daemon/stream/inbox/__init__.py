"""The watched folder: reading its files once they are complete, and moving them out."""
