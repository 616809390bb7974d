"""The training loop, the ways to fit one model, and where fits run."""
