"""Tests, intervals and the summary of a fit's parameters."""
