"""The kinds of regression model. Each owns its likelihood, parameters and predictions."""
