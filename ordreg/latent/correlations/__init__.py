"""Polychoric and polyserial correlations, and matrices of them."""
