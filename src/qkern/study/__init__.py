"""Whole studies: the comparison, the kernel search, and deploying a model."""
