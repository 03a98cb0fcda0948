"""The run folder. Imports neither torch nor Ray."""
