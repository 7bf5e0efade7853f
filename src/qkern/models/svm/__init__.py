"""Support vector machines with a quantum kernel."""
