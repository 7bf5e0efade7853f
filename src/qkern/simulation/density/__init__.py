"""Density matrices, held as the expectation values of all Pauli strings."""
