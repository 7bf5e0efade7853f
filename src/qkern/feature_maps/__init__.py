"""Maps from rows of data to circuits."""
