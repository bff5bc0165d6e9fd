"""A pricer of one trade on every day of its life: its keywords, its error bars and its simulation."""
