"""Does a quantum kernel help on this table? Nested cross-validation, and a verdict."""

from qkern.study.comparison.contest import compare
from qkern.study.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
