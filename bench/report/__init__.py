"""Runs the benchmarks, and rewrites the tables and plots of docs/performance.md. Start it with `./dev bench`."""
