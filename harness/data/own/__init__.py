"""A user's own data: one reader for every table, in every format."""
