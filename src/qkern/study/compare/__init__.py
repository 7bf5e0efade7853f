"""Does a quantum kernel help on this table? Nested cross-validation, and a verdict."""

from qkern.study.compare.result import Comparison
from qkern.study.compare.run import compare

__all__ = ["Comparison", "compare"]
