"""Built-in data sets, simulated data and users' files."""
