"""Data augmentation, including the restyling of source images to look like the stream."""
