"""The one rule by which every kind of training counts its steps, reports them and stops."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array

_SLIGHT_LOSS = 0.01
"""Losses are scaled to be about 1 for a model that knows nothing, so less is not worth refining."""


class Step(NamedTuple):
    """What a callback is given. It ends the run by returning True or raising StopIteration."""

    iteration: int
    """The step's number, which counts from 1 again after each restart."""
    loss: float
    parameters: Array
    start: int = 0
    """Which of several starts this is, from 0."""


Callback = Callable[[Step], object]


@dataclass
class Monitor:
    """Ends a run after `max_iter` steps, when the callback asks, or when it has stalled.

    It has stalled when `patience` steps lowered the least loss by under `tol` of it (or of 0.01,
    if that is more). So `tol=0` runs every step.
    """

    max_iter: int
    tol: float = 0.0
    callback: Callback | None = None
    start: int = 0
    """Which of several starts this run is, for the callback."""
    losses: list[float] = field(default_factory=list)
    """The loss after each step."""
    interrupted: bool = False
    """Whether the callback ended it."""
    _least: list[float] = field(default_factory=list)
    """The least loss so far, after each step."""

    def begin_at(self, loss: float) -> None:
        """Give the loss before the first step, so that even that one can stall."""
        self._least = [loss]

    def should_stop(
        self, loss: float, parameters: Array, patience: int = 1, may_stall: bool = True
    ) -> bool:
        """Record a step and the loss that it reached, and say whether the run is over."""
        loss = float(loss)
        self.losses.append(loss)
        self._least.append(min(loss, self._least[-1]) if self._least else loss)
        if self.callback is not None:
            step = Step(
                iteration=len(self.losses),
                loss=loss,
                parameters=parameters.copy(),
                start=self.start,
            )
            self.interrupted = _is_told_to_stop(self.callback, step)
        if self.interrupted or len(self.losses) >= self.max_iter:
            return True
        return may_stall and self._has_stalled(patience)

    def _has_stalled(self, patience: int) -> bool:
        """Whether the last `patience` steps lowered the least loss by under `tol` of it."""
        if len(self._least) <= patience:
            return False
        least = self._least[-1]
        fall = self._least[-1 - patience] - least
        return fall < self.tol * max(abs(least), _SLIGHT_LOSS)


def _is_told_to_stop(callback: Callback, step: Step) -> bool:
    """Call the callback, and say whether it returned True or raised StopIteration."""
    try:
        answer = callback(step)
    except StopIteration:
        return True
    # Only True stops the run: `file.write(...)` in a lambda returns a number, and means nothing by
    # it.
    return isinstance(answer, bool | np.bool_) and bool(answer)
