"""From a sweep to fits, cohorts and trials."""
