"""Regressions pooled over imputations."""
