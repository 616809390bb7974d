"""What a column of cells says: dates and numbers in any common spelling."""
