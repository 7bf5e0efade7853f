"""The search for a quantum kernel that suits a table."""
