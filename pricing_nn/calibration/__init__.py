"""From an option chain to a market folder: quotes, forwards, fits and a report."""
