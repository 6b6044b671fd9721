"""Splitters, the fitting engine and its shortcuts, intervals, `evaluate` and `audit`."""
