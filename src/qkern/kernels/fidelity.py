"""The overlap of encoded states."""

from qkern._utils.rows import Array
from qkern.backends.gradients import differentiate_overlaps
from qkern.backends.matrix import MatrixJob
from qkern.kernels.base import Differentiable, QuantumKernel


class FidelityKernel(QuantumKernel):
    """K(x, y) = |<Φ(x)|Φ(y)>|².

    Parameters
    ----------
    feature_map : prepares |Φ(x)>. Default `ZZFeatureMap()`.
    backend : where the circuits run. Default `Simulator()`, which is exact.
    scaling : applied to rows before the map. By default they are used as angles, untouched.
    """

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return self._part("backend").overlaps(self._encoder(X, Y), X, Y)

    def differentiable(self, X: Array) -> Differentiable | None:
        return self._differentiable_in_angles(X, differentiate_overlaps)

    def _has_unit_diagonal(self) -> bool:
        return self.exact
