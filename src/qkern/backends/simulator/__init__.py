"""The built-in simulator: exact values, shots and noise."""
