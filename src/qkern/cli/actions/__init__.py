"""What the commands do: choose a model, fit it on a table, and run it on a backend."""

import lazy_loader

# The names are imported on first use, so that the command's help stays instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
