"""References, evidence and figures for a live pricer."""
