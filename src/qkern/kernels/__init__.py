"""Kernels, and the tiling that fills their matrices."""
