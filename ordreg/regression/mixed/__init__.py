"""Cumulative-link models with random effects."""
