"""Models of the normal variables that lie behind ordinal ones."""
