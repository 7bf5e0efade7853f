"""The overlap of encoded states."""

from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.matrix import MatrixJob
from qkern.feature_maps.base import FeatureMap
from qkern.kernels.base import QuantumKernel
from qkern.kernels.scaling import Scaling


class FidelityKernel(QuantumKernel):
    """K(x, y) = |<Φ(x)|Φ(y)>|².

    Parameters
    ----------
    feature_map : prepares |Φ(x)>. Default `ZZFeatureMap()`.
    backend : where the circuits run. Default `Simulator()`, which is exact.
    scaling : applied to rows before the map. By default they are used as angles, untouched.
    """

    def __init__(
        self,
        feature_map: FeatureMap | None = None,
        *,
        backend: Backend | None = None,
        scaling: Scaling | None = None,
    ) -> None:
        self.feature_map = feature_map
        self.backend = backend
        self.scaling = scaling

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        return self._part("backend").overlaps(self._encoder(X, Y), X, Y)
