"""Our test success beside the paper's."""

from typing import Any

import numpy as np

from qkern.papers.havlicek import experiments
from qkern.papers.output import markdown_table


def markdown(results: experiments.Results) -> str:
    noise, grams = experiments.DEVICE_NOISE, results.grams
    errors = [np.sqrt(np.mean((grams[c] - grams["exact"]) ** 2)) for c in ("noisy", "mitigated")]
    depths = [f"depth {depth}" for depth in experiments.DEPTHS]
    means = {condition: success.mean(axis=1) for condition, success in results.by_depth.items()}
    sections = [
        "# Havlíček et al. (2019)",
        "Each of our data sets is drawn anew by the paper's recipe, with 40 training rows and "
        f"{len(results.sets[0].y_test)} test rows. So compare the levels, not set with set. Noise "
        f"is depolarising, {noise.one_qubit} on one qubit and {noise.two_qubit} on two, with "
        f"readout errors of {noise.readout}. Mitigation inverts the readout errors and "
        "extrapolates to zero noise, to first order.",
        "## Kernel method: test success in percent",
        _table(["set I", "set II", "set III"], experiments.PUBLISHED_KERNEL, results.by_set),
        f"At 50,000 shots an entry, the RMS error of set I's matrix is {errors[0]:.3f}, and "
        f"{errors[1]:.3f} once mitigated.",
        "## Variational classifier: test success in percent, mean over the sets",
        _table(depths, experiments.PUBLISHED_VARIATIONAL, means),
        "Under noise: the paper's cost, 250 SPSA steps at 2,000 shots, and 20,000 shots to "
        "classify. Exact: the logistic loss, L-BFGS, and the best of three starts. Depth 0 cannot "
        "entangle, so its success hangs on the random unitary behind each set's labels.",
    ]
    return "\n\n".join(sections)


def _table(columns: list[str], published: tuple[float, ...], ours: dict[str, Any]) -> str:
    rows = (
        [name, *(f"{value:.2f}" for value in values), *[""] * (len(columns) - len(values))]
        for name, values in ({experiments.PUBLISHED_LABEL: published} | ours).items()
    )
    return markdown_table(["", *columns], rows)
