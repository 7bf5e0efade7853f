import numpy as np
import published
from matplotlib.image import imread

from qkern.papers import havlicek
from qkern.papers.havlicek.experiments import CONDITIONS, variational_model


def test_the_papers_protocol_succeeds_on_its_points():
    X, y, test, answers = published.havlicek(4)
    models = [variational_model(X, y, 4, "noisy", seed) for seed in range(3)]
    assert [model.n_iter_ for model in models] == [250] * 3
    assert np.median([model.score(test, answers) for model in models]) >= 0.95


def test_reproduce_gives_tables_and_figures(tmp_path):
    lines = havlicek.reproduce(tmp_path / "new", quick=True).splitlines()
    assert "| published (device) | 86.90 | 95.70 | 99.25 | 98.70 | 99.60 |" in lines
    for condition in CONDITIONS:
        kernel, variational = (
            line.split("|") for line in lines if line.startswith(f"| {condition}")
        )
        assert min(float(kernel[2]), float(variational[-2])) >= 90
    images = [imread(path) for path in (tmp_path / "new").iterdir()]
    assert len(images) == 4
    assert all(image[..., :3].std() > 0.05 for image in images)
