"""What a call remembers from turn to turn, and what follows from it."""
