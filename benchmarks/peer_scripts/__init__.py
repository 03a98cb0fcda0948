"""What runs inside the peers' own environments, where the harness is not installed."""
