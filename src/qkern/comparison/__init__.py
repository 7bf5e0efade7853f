"""Does a quantum kernel help on this table? Nested cross-validation, and a verdict."""
