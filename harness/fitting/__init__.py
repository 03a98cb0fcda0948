"""What a worker does with a trial: split, train and score. It knows nothing of Ray or files."""
