import importlib

import pytest
from services import network

from qkern.backends.device.tracking import live_jobs

CLIENTS = {
    "IBM": ("ibm", "qiskit_ibm_runtime"),
    "IonQ": ("ionq", "qiskit_ionq"),
    "AQT": ("aqt", "qiskit_aqt_provider"),
    "Braket": ("braket", "qiskit_braket_provider"),
    "BraketIons": ("braket", "qiskit_braket_provider"),
    "Other": ("other", "qiskit"),
}


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    network.block(monkeypatch)
    yield
    live_jobs.clear()


@pytest.fixture(params=[name for name in CLIENTS if name != "BraketIons"])
def cloud(request, monkeypatch, tmp_path):
    """A provider's service. Waiting moves its clock, and takes no time."""
    module, client = CLIENTS[request.param]
    pytest.importorskip(client, reason="It comes with the extra test-providers.")
    cloud = getattr(importlib.import_module(f"services.{module}"), request.param)()
    cloud.install(monkeypatch, tmp_path)
    network.use_clock(monkeypatch, cloud)
    return cloud
