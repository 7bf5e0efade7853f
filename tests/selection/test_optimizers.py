import numpy as np
import pytest

from qkern.selection.optimizers import OPTIMIZERS, Optimizer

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


def descend(optimizer, objective=None, point=(0.0, 0.0, 0.0)):
    return optimizer.minimize(objective or Bowl(), np.array(point), np.random.default_rng(0))


@each_optimizer
def test_finds_the_minimum_and_stops(name):
    descent = descend(Optimizer(name, 2000, tol=1e-3))
    np.testing.assert_allclose(descent.point, CENTRE, atol=0.05)
    assert len(descent.losses) < 2000
    assert not descent.interrupted


@each_optimizer
def test_no_tolerance_runs_every_step_even_from_the_minimum(name):
    assert len(descend(Optimizer(name, 120), point=CENTRE).losses) == 120


@each_optimizer
def test_callback_sees_each_step(name):
    steps = []
    descent = descend(Optimizer(name, 5, callback=steps.append))
    assert [step.iteration for step in steps] == [1, 2, 3, 4, 5]
    assert [step.loss for step in steps] == descent.losses
    np.testing.assert_array_equal(steps[-1].parameters, descent.point)


@each_optimizer
def test_callback_stops_the_run(name):
    def raises(step):
        if step.iteration == 3:
            raise StopIteration

    for callback in (raises, lambda step: step.iteration == 3):
        descent = descend(Optimizer(name, 50, callback=callback))
        assert (len(descent.losses), descent.interrupted) == (3, True)
    assert len(descend(Optimizer(name, 5, callback=lambda step: 17)).losses) == 5


def test_spsa_sees_through_noise():
    descent = descend(Optimizer("spsa", 600), Bowl(noise=0.02))
    np.testing.assert_allclose(descent.point, CENTRE, atol=0.1)
