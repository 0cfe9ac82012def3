"""How well a fit predicts: residuals, scores and rival models."""
