"""Mocks of the providers' services, behind their real clients. `cloud.py` holds what they share."""

import pytest

ANY_SHOTS = {"max_executions": 10**9}
"""The cap for a test that is about something else."""


def on(*providers):
    """Run a test with the `cloud` of only these."""
    return pytest.mark.parametrize("cloud", providers, indirect=True)
