"""From a family and its rows to a maximum, or to an error that says why there is none."""
