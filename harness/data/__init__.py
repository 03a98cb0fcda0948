"""Data sets: finding, reading, encoding and caching them."""
