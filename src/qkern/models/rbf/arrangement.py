"""Which centre sits in which slot of the product state, which decides how well it classifies.

The class is the top bit of a slot, and the other bits are a rank within the class. There the
weights are shares p = softmax(bits(rank)·u), with u_j = log tan θ_j. Ranks and u are chosen to
narrow the gap ‖Σ r_t p_t φ(x_t)‖² + Σ p_t²/2C between the weighted means of the two classes. That
is the dual problem of a soft-margin SVM, so heavy slots go to the centres near the boundary.

There are three stages. The gap is first narrowed over free shares. Their order gives the ranks, and
their sizes u. Exchanges of ranks, and Newton steps on u, then win back what that rounding lost.
"""

from dataclasses import dataclass, field

import numpy as np

from qkern._utils.rows import Array
from qkern.models.rbf.exchange import match_logits, polish, relax
from qkern.models.rbf.tensor import n_bits, product_state

PENALTIES = (0.1, 1.0, 10.0, 100.0)
"""The values of C that tuning tries. An arrangement passes through them on its way to a greater."""


@dataclass(frozen=True)
class PairNetwork:
    """scale·w(θ)[slots]·f(x) + bias, for two classes. It is positive for the second."""

    slots: Array
    theta: Array
    scale: float = 1.0
    bias: float = 0.0
    losses: list[float] = field(default_factory=list)

    @property
    def weights(self) -> Array:
        return self.scale * product_state(self.theta)[self.slots]

    @property
    def signs(self) -> Array:
        """r: −1 for a centre of the first class, and +1 for one of the second."""
        return 1.0 - 2 * (self.slots >> (len(self.theta) - 1))


def from_shares(slots: Array, logits: Array, total: float, bias: float) -> PairNetwork:
    """The network whose weights are r·total·softmax(bits·logits), within each class."""
    theta = np.arctan(np.exp(logits))
    sizes = product_state(np.append(theta, np.pi / 4))[slots]
    second, first = np.bincount(slots >> len(logits), sizes) * 2**0.5
    top = -np.arctan2(second, first)
    return PairNetwork(slots, np.append(theta, top), total * np.hypot(1 / first, 1 / second), bias)


class Arrangement:
    """Networks for one Gram matrix, whose rows before `split` are of the first class.

    `weights` multiplies C for each row.
    """

    def __init__(self, gram: Array, split: int, weights: Array) -> None:
        self.split, self.weights, self.C = split, weights, 0.0
        # The signed shares sum to 0, so a constant changes nothing but the rounding.
        self.gram = np.subtract(gram, gram[0].mean() + 1e-6, out=np.empty(gram.shape, np.float32))
        counts = np.array([split, len(gram) - split])
        self.signs = np.repeat([-1, 1], counts).astype(np.float32)
        self.shares = np.repeat(1 / counts, counts).astype(np.float32)
        self.n_bits = n_bits(counts.max())

    def network(self, C: float, rounds: int) -> PairNetwork:
        """Move on to a greater C, with about so many rounds of each stage.

        C = 0 gives the Parzen classifier, θ = (π/4, …, π/4, −π/4), with each class in the order of
        its margins under the class means.
        """
        if C == 0:
            margins = self.signs * (self.gram @ (self.signs * self.shares))
            theta = np.append(np.full(self.n_bits, np.pi / 4), -np.pi / 4)
            return PairNetwork(self._slots(self._ranks(margins)), theta)
        stops = np.divide(PENALTIES, self.weights.mean())
        for stop in [*stops[(stops > 1.01 * self.C) & (1.01 * stops < C)], C]:
            ridge = np.clip(0.5 / (stop * self.weights), 1e-6, 1e6).astype(np.float32)
            slope = relax(self.gram, ridge, self.split, self.shares, 2 * rounds)
        self.C, ranks, logits = C, self._ranks(slope), np.empty(self.n_bits)
        match_logits(self.split, ranks, self.shares, logits)
        shares, slope = polish(self.gram, ridge, self.split, ranks, logits, rounds)
        first, second = np.add.reduceat(shares * slope, [0, self.split], dtype=float)
        total = 2 / max(first + second, 1e-12)
        return from_shares(self._slots(ranks), logits, total, total * (first - second) / 2)

    def _ranks(self, margins: Array) -> Array:
        """Within each class: by falling share, and then by rising margin."""
        places = np.argsort(np.lexsort((margins, -self.shares, self.signs)))
        return places - self.split * (self.signs > 0)

    def _slots(self, ranks: Array) -> Array:
        return ranks + ((self.signs < 0).astype(int) << self.n_bits)
