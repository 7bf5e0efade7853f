"""Running circuits through Qiskit. Nothing else in qkern imports Qiskit's runtime."""
