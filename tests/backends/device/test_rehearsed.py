"""A rehearsed model on paid services, whose jobs are limited in size and cost time of their own."""

import numpy as np
import pytest
from services import ANY_SHOTS, on

from qkern import QiskitBackend, rehearse

pytestmark = pytest.mark.filterwarnings("ignore:Transpiler default")


@on("IBM", "AQT")
def test_the_fit_and_the_predictions_fit_the_cap(cloud, tmp_path):
    X = np.random.default_rng(0).normal(size=(36, 2))
    y, backend = X[:, 0] > 0, QiskitBackend(cloud.device(), store=tmp_path / "runs", **ANY_SHOTS)
    rehearsal = rehearse(X[:30], y[:30], backend, minutes=0.2, n_predict=6)
    plan = rehearsal.plan
    assert not cloud.jobs
    assert rehearsal.model.fit(X[:30], y[:30]).score(X[30:], y[30:]) >= rehearsal.low
    assert cloud.totals == (plan.circuits, plan.shots, plan.jobs)
    assert max(plan.device_seconds, cloud.billed_seconds) <= 12
