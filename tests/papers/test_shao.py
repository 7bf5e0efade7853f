import numpy as np
import pytest
from matplotlib.image import imread

from qkern import RBFNetworkRegressor
from qkern.papers import shao
from qkern.papers.shao import models
from qkern.papers.shao.patterns import FIGURE_5, PATTERNS


def test_the_quick_reproduction_has_every_row_and_figure(tmp_path):
    text = shao.reproduce(tmp_path / "new", quick=True)
    assert "stand-ins" in text
    assert "(8,025.65)" in text
    assert all(text.count(f"| {name} |") == 3 for name in PATTERNS)
    images = [imread(path) for path in (tmp_path / "new").iterdir()]
    assert len(images) == 3
    assert all(image.std() > 0.05 for image in images)


@pytest.mark.parametrize("name", FIGURE_5)
def test_the_papers_model_reaches_the_papers_accuracy(name):
    X, y = PATTERNS[name](1024, 0)
    model = models.quantum().fit(X, y)
    assert models.scores(model, y).rcp >= 0.935
    assert model.score(*PATTERNS[name](4096, 1)) >= 0.93


def test_leave_one_out_is_what_refitting_gives_and_sees_through_random_labels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(24, 6)), np.arange(24) % 2
    model = models.classical().fit(X, y)
    refit, signs = RBFNetworkRegressor(model.sigma_, ridge=0), 2.0 * y - 1
    rests = ~np.eye(24, dtype=bool)
    guesses = [refit.fit(X[rest], signs[rest]).predict(X[~rest])[0] for rest in rests]
    assert models.scores(model, y).left_out == np.mean(guesses * signs > 0)
    memorised = models.scores(models.quantum().fit(X, y), y)
    assert memorised.rcp > 0.9 > 0.7 > memorised.left_out
