"""Noise, and paths made from it."""
