"""Brokers' position files, translated into books: file -> sections of records -> a row for each position."""
