"""Finite differences in the spot. Heston's, which have a second factor, use the same parts."""
