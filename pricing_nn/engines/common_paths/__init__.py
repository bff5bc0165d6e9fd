"""A trade's price, Greeks and profits, all from paths in float32 that its variants share. See docs/simulation.md."""
