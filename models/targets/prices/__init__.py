"""Stocks and coins: a ragged panel, forecast as returns."""
