"""Model files, which hold data and never code."""

from qkern.persistence.archive import FORMAT, ModelFileError, load, save

__all__ = ["FORMAT", "ModelFileError", "load", "save"]
