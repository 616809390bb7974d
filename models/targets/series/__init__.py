"""Load, sensors and demand: channels on a grid, forecast in their own units."""
