"""Ordinal items as indicators of latent factors: `sem`, `efa` and `invariance`."""
