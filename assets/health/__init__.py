"""What is wrong with each dataset now. Every interface reads it from here."""
