"""Tests of many candidate columns against one null model."""
