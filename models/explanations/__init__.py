"""What a trained network reads and does, as tables."""
