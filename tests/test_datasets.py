import numpy as np
import pytest

from qkern import FidelityKernel, datasets


@pytest.mark.parametrize("n_qubits", [2, 3, 4])
def test_havlicek_rows_keep_the_gap(n_qubits):
    X, y, margins = datasets.make_havlicek(
        61, n_qubits=n_qubits, gap=0.3, random_state=1, return_margins=True
    )
    assert X.shape == (61, n_qubits)
    assert X.min() > 0
    assert X.max() <= 2 * np.pi
    assert [(y == 1).sum(), (y == -1).sum()] == [31, 30]
    assert (y * margins).min() >= 0.3


def test_havlicek_margins_are_linear_in_the_zz_feature_space():
    X, _, margins = datasets.make_havlicek(100, random_state=2, return_margins=True)
    gram = FidelityKernel()(X)
    weights = np.linalg.lstsq(gram[:50, :50], margins[:50], rcond=1e-10)[0]
    np.testing.assert_allclose(gram[50:, :50] @ weights, margins[50:], atol=1e-8)


def test_a_gap_that_no_row_clears_is_refused():
    with pytest.raises(ValueError, match="try gap="):
        datasets.make_havlicek(n_qubits=5, gap=0.95, random_state=0)


@pytest.mark.parametrize("name", datasets.NAMES)
def test_frames_hold_the_same_rows_as_arrays(name):
    (X, y), (frame, labels) = datasets.load(name), datasets.load(name, as_frame=True)
    np.testing.assert_array_equal(frame, X)
    assert len(set(zip(y, labels, strict=True))) == len(set(y))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="havlicek, iris"):
        datasets.load("irises")
