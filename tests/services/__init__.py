"""Mocks of the providers' services, behind their real clients. `cloud.py` holds what they share."""

import pytest


def on(*providers):
    """Run a test with the `cloud` of only these."""
    return pytest.mark.parametrize("cloud", providers, indirect=True)
