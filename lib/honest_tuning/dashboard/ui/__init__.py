"""Query state, widgets, layout and charts that all pages share."""
