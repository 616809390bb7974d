"""The asset checks on clean rows and their features."""
