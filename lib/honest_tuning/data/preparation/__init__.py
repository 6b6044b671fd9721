"""Conversion of a user's table to a `Dataset`, with checks against data leakage."""
