"""Probabilities of rectangles under the multivariate normal, with their derivatives."""
