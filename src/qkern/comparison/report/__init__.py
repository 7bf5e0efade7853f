"""A comparison as an HTML page, a LaTeX table, or a notebook's output."""
