"""Model files, which hold data and never code."""

from qkern.persistence.archive import ModelFileError, load, save
from qkern.persistence.migrations import FORMAT

__all__ = ["FORMAT", "ModelFileError", "load", "save"]
