"""What every kind of model shares: objectives, parameter tables, results and their tests."""
