"""Does a quantum kernel help on this table? Nested cross-validation, and a verdict."""

from qkern.study.compare.contest import compare
from qkern.study.compare.result import Comparison

__all__ = ["Comparison", "compare"]
