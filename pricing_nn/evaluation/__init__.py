"""Errors against the classical engines, arbitrage checks, figures and reports."""
