"""What known latent correlations imply for tables, and for Pearson's r."""
