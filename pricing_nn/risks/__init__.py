"""A book's risk: its sensitivities added up, its scenarios and their tail, and the files and page that show them."""
