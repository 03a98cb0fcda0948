"""Tuning. A search asks Optuna for candidates, and has the scheduler run them."""
