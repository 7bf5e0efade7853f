"""Classify tables with quantum kernels, and find out whether they help."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so `import qkern` stays instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
