"""Intervals from held-out errors, kept true as outcomes arrive."""
