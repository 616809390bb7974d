"""Pulling rows from vendors into files, which are then read like any others."""
