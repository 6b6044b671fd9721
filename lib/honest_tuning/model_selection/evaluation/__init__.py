"""`evaluate` and `compare`: nested cross-validation of whole searches."""
