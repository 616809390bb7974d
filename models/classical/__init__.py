"""Models without gradients, one file each, found by file name."""
