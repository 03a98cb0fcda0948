"""Statistics, figures and the PDF, built from a run folder alone."""
