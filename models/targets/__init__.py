"""All that differs between the kinds of target: prices, and regular series."""
