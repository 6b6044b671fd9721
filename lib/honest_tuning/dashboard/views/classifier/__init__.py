"""The classifier page."""
