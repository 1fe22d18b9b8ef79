"""From a reader's labels to ground truth."""
