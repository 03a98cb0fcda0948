"""The evaluation protocol: random streams, splits, candidates and metrics."""
