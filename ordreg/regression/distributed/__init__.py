"""Fits to Dask frames, and predictions for them."""
