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
_SAME_PENALTY = 1.01
"""Values of C within this factor are the same stop, whatever the rounding."""
_RIDGE_BOUNDS = (1e-6, 1e6)
"""Beside kernel values of about 1, single precision tells no ridge outside these from its bound."""
_CENTERING_OFFSET = 1e-6
"""The least that is taken off the Gram matrix, so that values near 0 leave no subnormal numbers."""
_LEAST_GAP = 1e-12
"""This keeps the network's scale finite where the two classes' means coincide."""


@dataclass(frozen=True)
class PairNetwork:
    """scale·w(θ)[slots]·f(x) + bias, for two classes. It is positive for the second."""

    slots: Array
    """The slot of each centre."""
    theta: Array
    scale: float = 1.0
    bias: float = 0.0
    losses: list[float] = field(default_factory=list)
    """The loss at the start of each step of its training."""

    @property
    def weights(self) -> Array:
        """The weight of each centre."""
        return self.scale * product_state(self.theta)[self.slots]

    @property
    def signs(self) -> Array:
        """r: −1 for a centre of the first class, and +1 for one of the second."""
        top_bits = self.slots >> (len(self.theta) - 1)
        return 1.0 - 2 * top_bits


def from_shares(slots: Array, logits: Array, total: float, bias: float) -> PairNetwork:
    """The network whose weights are r·total·softmax(bits·logits), within each class."""
    rank_angles = np.arctan(np.exp(logits))
    # The classes fill different numbers of slots. The top qubit's angle makes their sums equal.
    even_weights = product_state(np.append(rank_angles, np.pi / 4))[slots]
    top_bits = slots >> len(logits)
    second_sum, first_sum = np.bincount(top_bits, even_weights) * 2**0.5
    class_angle = -np.arctan2(second_sum, first_sum)
    return PairNetwork(
        slots=slots,
        theta=np.append(rank_angles, class_angle),
        scale=total * np.hypot(1 / first_sum, 1 / second_sum),
        bias=bias,
    )


class Arrangement:
    """Networks for one Gram matrix, whose rows before `split` are of the first class.

    `weights` multiplies C for each row. The free shares are kept from one C to the next.
    """

    def __init__(self, gram: Array, split: int, weights: Array) -> None:
        self.split = split
        self.weights = weights
        self.C = 0.0
        # The signed shares sum to 0, so a constant changes nothing but the rounding.
        constant = gram[0].mean() + _CENTERING_OFFSET
        self.gram = np.subtract(gram, constant, out=np.empty(gram.shape, np.float32))
        counts = np.array([split, len(gram) - split])
        self.signs = np.repeat([-1, 1], counts).astype(np.float32)
        self.shares = np.repeat(1 / counts, counts).astype(np.float32)
        self.n_bits = n_bits(counts.max())

    def network(self, C: float, rounds: int) -> PairNetwork:
        """The network for a C that is greater than the last, with about `rounds` rounds a stage."""
        if C == 0:
            return self._parzen_network()
        for stop in self._stops_up_to(C):
            ridge = np.clip(0.5 / (stop * self.weights), *_RIDGE_BOUNDS).astype(np.float32)
            slope = relax(self.gram, ridge, self.split, self.shares, 2 * rounds)
        self.C = C

        ranks = self._ranks(margins=slope)
        logits = np.empty(self.n_bits)
        match_logits(self.split, ranks, self.shares, logits)
        shares, slope = polish(self.gram, ridge, self.split, ranks, logits, rounds)

        # These are each class's part of the gap. The scale and the bias put the two means at ∓1.
        first, second = np.add.reduceat(shares * slope, [0, self.split], dtype=float)
        total = 2 / max(first + second, _LEAST_GAP)
        return from_shares(self._slots(ranks), logits, total, bias=total * (first - second) / 2)

    def _parzen_network(self) -> PairNetwork:
        """The network of C = 0: the Parzen classifier, θ = (π/4, …, π/4, −π/4).

        Each class is in the order of its margins under the class means.
        """
        margins = self.signs * (self.gram @ (self.signs * self.shares))
        theta = np.append(np.full(self.n_bits, np.pi / 4), -np.pi / 4)
        return PairNetwork(self._slots(self._ranks(margins)), theta)

    def _stops_up_to(self, C: float) -> list[float]:
        """The values to pass through from the last C to this one, which is the last of them.

        The shares converge slowly at a large C, so each value starts from those of the one before.
        """
        stops = np.divide(PENALTIES, self.weights.mean())
        is_between = (stops > _SAME_PENALTY * self.C) & (_SAME_PENALTY * stops < C)
        return [*stops[is_between], C]

    def _ranks(self, margins: Array) -> Array:
        """Each centre's rank within its class: by falling share, and then by rising margin."""
        places = np.argsort(np.lexsort((margins, -self.shares, self.signs)))
        return np.where(self.signs > 0, places - self.split, places)

    def _slots(self, ranks: Array) -> Array:
        """Each centre's slot: its rank, under a top bit that is 1 for the first class."""
        top_bits = (self.signs < 0).astype(int)
        return ranks + (top_bits << self.n_bits)
