"""Pulls rows from vendors and databases into files, which are then read like any others."""
