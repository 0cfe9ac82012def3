"""What an article prints beside its fits: tables of several, and the observed shares."""
