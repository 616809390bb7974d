"""A panel as tensors, and the windows that are sliced from them."""
