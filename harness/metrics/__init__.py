"""Metrics, read from a fit's evidence. NumPy only."""
