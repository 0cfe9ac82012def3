"""How the rows were sampled, and the variances and resamples that follow from that."""
