"""`cyclecast explain`."""
