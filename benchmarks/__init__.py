"""Benchmarks: the product beside what users run today, as ratios. `make bench` runs them."""
