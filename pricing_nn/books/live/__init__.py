"""Live pricers in books: the problem of one row, and the rows that a pricer can serve."""
