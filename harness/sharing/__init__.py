"""What leaves a run folder: recommendations, splits for other tools, and the artefact."""
