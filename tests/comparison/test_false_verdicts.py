"""Where no circuit has anything to add, the shipped models and rule must not say that one has."""

import pytest
from known_tables import WITH_NO_GAIN, havlicek, table, verdict_alone

pytestmark = pytest.mark.filterwarnings("ignore::qkern.DataWarning")

_MOST_ROWS = 160


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(WITH_NO_GAIN)))
def test_a_table_with_no_quantum_structure_gets_no_quantum_verdict(seed, kind):
    X, y = table(kind, seed)
    result = verdict_alone(X[:_MOST_ROWS], y[:_MOST_ROWS])
    assert result.verdict != "quantum", result


def test_the_same_rule_finds_a_table_that_has_some():
    assert verdict_alone(*table(havlicek, 0)).verdict == "quantum"
