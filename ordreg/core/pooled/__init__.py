"""Results of one model on several imputations of its data, combined by Rubin's rules."""
