"""Rows in memory: panels, their timelines, and the settings fitted to them."""
