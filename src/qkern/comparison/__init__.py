"""Does a quantum kernel help on this table? Nested cross-validation, and a verdict."""

from qkern.comparison.across import Comparisons, compare_tables
from qkern.comparison.result import Comparison
from qkern.comparison.run import compare

__all__ = ["Comparison", "Comparisons", "compare", "compare_tables"]
