"""How good forecasts are: scores, backtests, the portfolio and the leak audit."""
