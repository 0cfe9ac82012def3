"""Regression of an ordered response on predictors."""
