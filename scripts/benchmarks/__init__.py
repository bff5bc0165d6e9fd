"""The suites of scripts/benchmark.py. Each module has a `main(options)`."""
