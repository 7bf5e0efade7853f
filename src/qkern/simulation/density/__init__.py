"""Noise, in the basis of Pauli strings: as whole density matrices, or as a tensor network."""
