"""Reading table files, and preparing their mixed columns for a model."""
