"""Radial basis function networks, with free weights or weights that form a tensor network."""
