"""The training loop, the ways to fit a forecaster, tuning, and where fits run."""
