"""The steps from a sheet of text to the terms of its trades. `books.book` runs them in order."""
