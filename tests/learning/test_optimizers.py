import numpy as np
import pytest

from qkern.learning.monitor import Monitor
from qkern.learning.optimizers import OPTIMIZERS, minimize

CENTRE = np.array([0.5, -1.0, 0.25])
each_optimizer = pytest.mark.parametrize("name", OPTIMIZERS)


class Bowl:
    def __init__(self, noise=0.0):
        self.noise, self.rng = noise, np.random.default_rng(0)

    def losses(self, points):
        exact = np.square(points - CENTRE) @ [1.0, 2.0, 0.5]
        return exact + self.noise * self.rng.normal(size=len(points))

    def loss_and_gradient(self, point):
        return self.losses(point[None])[0], 2 * (point - CENTRE) * [1.0, 2.0, 0.5]


def descend(name, monitor, objective=None, point=(0.0, 0.0, 0.0)):
    return minimize(objective or Bowl(), np.array(point), name, monitor, np.random.default_rng(0))


@each_optimizer
def test_finds_the_minimum_and_stops(name):
    monitor = Monitor(2000, tol=0.03)
    np.testing.assert_allclose(descend(name, monitor), CENTRE, atol=0.05)
    assert len(monitor.losses) < 2000
    assert not monitor.interrupted


@each_optimizer
def test_no_tolerance_runs_every_step_even_from_the_minimum(name):
    descend(name, monitor := Monitor(120), point=CENTRE)
    assert len(monitor.losses) == 120


@each_optimizer
def test_callback_sees_each_step(name):
    steps = []
    point = descend(name, monitor := Monitor(5, callback=steps.append))
    assert [step.iteration for step in steps] == [1, 2, 3, 4, 5]
    assert [step.loss for step in steps] == monitor.losses
    np.testing.assert_array_equal(steps[-1].parameters, point)


@each_optimizer
def test_callback_stops_the_run(name):
    def raises(step):
        if step.iteration == 3:
            raise StopIteration

    for callback in (raises, lambda step: step.iteration == 3):
        descend(name, monitor := Monitor(50, callback=callback))
        assert (len(monitor.losses), monitor.interrupted) == (3, True)
    descend(name, monitor := Monitor(5, callback=lambda step: 17))
    assert len(monitor.losses) == 5


def test_spsa_sees_through_noise():
    np.testing.assert_allclose(descend("spsa", Monitor(600), Bowl(noise=0.02)), CENTRE, atol=0.1)
