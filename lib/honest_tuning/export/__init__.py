"""Rendering of scripts and reports from Jinja templates, and writing them to files."""
