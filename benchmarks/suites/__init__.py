"""Each module here has `cases()`, which yields the rows of one table."""
