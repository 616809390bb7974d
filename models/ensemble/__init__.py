"""A forecaster made of forecasters."""
