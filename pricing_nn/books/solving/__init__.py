"""The value of one term that gives each trade of a book a target price."""
