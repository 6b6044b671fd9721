"""One module for each page: cached computations, charts and summary."""
