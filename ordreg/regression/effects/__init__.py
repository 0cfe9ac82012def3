"""Predictions for rows, their averages, and the effects of variables on them."""
