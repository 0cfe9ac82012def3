"""Tests that a term has one slope at all cutpoints."""
