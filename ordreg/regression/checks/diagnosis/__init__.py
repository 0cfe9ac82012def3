"""All the checks in one report."""
