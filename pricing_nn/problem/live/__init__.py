"""One trade on every day of its life: its domain, the legs of its price, and trades that can share paths."""
