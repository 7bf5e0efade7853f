"""Kernel ridge models with a quantum kernel."""
