import pytest
from hypothesis import settings

# The first example may wait for Numba to compile, so there is no deadline.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def few_models(monkeypatch):
    """Without the linear model and the trees, which take most of a small comparison's time."""
    from qkern.comparison import run

    built_in = run.built_in
    slow = ("linear", "boosting", "forest")
    monkeypatch.setattr(
        run, "built_in", lambda *given: [s for s in built_in(*given) if s.kind not in slow]
    )
