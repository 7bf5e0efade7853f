import numpy as np
import pytest

from qkern.models.rbf.tensor import contract, decompose, environment, product_state


def test_the_product_state_is_equation_5():
    theta = np.random.default_rng(0).normal(size=(3, 4))
    bits = (np.arange(16)[:, None] >> np.arange(4)) & 1
    expected = np.cos(theta[:, None, :] - bits * np.pi / 2).prod(axis=2)
    np.testing.assert_allclose(product_state(theta), expected, atol=1e-15)


def test_a_product_state_has_bond_one():
    state = product_state(np.array([0.3, -1.0, 2.0]))
    np.testing.assert_allclose(contract(decompose(state, 1)).ravel(), state, atol=1e-15)


@pytest.mark.parametrize("m", [1, 2, 5])
def test_each_core_and_its_environment_give_the_state(m):
    state = np.random.default_rng(m).normal(size=2**m)
    cores = decompose(state, 4)
    for site, core in enumerate(cores):
        np.testing.assert_allclose(environment(cores, site) @ core.ravel(), state, atol=1e-13)
