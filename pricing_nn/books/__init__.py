"""Trade files, their prices and their scenarios."""
