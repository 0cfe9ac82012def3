"""The objects that a regression returns. Their methods only delegate."""
