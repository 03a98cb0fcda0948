"""The evaluation protocol: random streams, splits, and the judges that score a model."""
