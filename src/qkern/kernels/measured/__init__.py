"""Kernel matrices that were measured: from counts, checked, and repaired."""
