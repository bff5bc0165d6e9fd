"""A netted book's exposure by date: the market is simulated, and what is left of each trade is valued on its paths."""
