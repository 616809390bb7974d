"""What a sheet is: its clock, its ids, and its rows of prices, series or a side table."""
