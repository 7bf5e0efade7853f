"""Whole studies: the comparison, the kernel search and the reproductions."""
