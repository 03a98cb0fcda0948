"""Baselines and reference models."""
