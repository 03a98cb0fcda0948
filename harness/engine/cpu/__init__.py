"""The stacked step on a CPU."""
