"""The cumulative-link family, whose likelihood is written for speed with any number of levels."""
