"""Causal transforms: each output at a row depends on that row and earlier ones only."""
