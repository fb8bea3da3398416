"""What training needs to know of a task: its loss, pseudo-labels and augmentation."""
