"""The statistics that the lessons compute from score tables, with one module per lesson."""
