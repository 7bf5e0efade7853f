"""The engines' innermost loops on an NVIDIA GPU. CuPy is imported on first use, and only here."""
