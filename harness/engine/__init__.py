"""The training engine: a cohort of same-shaped fits trains as one stack."""
