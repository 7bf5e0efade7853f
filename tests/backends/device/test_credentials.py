"""No credential reaches a file, a pickle or a repr."""

import pickle
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit.primitives import StatevectorSampler
from services import ANY_SHOTS, on

from qkern import FidelityKernel, QiskitBackend, QuantumSVC, load, save

X = np.array([[0.1], [0.9]])
SECRET = "sk-12345"


def forms(secret):
    return {
        "api_key": secret,
        "jwt": secret,
        "headers": {"Authorization": secret, "X-API-Key": secret, "Accept": "json"},
        "pairs": [("Accept", "json"), ("Authorization", secret)],
        "lines": [f"Authorization: Basic {secret}"],
        "proxy": f"https://me:{secret}@x.invalid/a",
        "url": f"https://x.invalid/?chip=1&token={secret}",
    }


@on("Other")
def test_options_keep_their_credentials_out_of_files_and_reprs(cloud, tmp_path):
    def model(secret):
        options = {"run_options": forms(secret) | {"client": SimpleNamespace(token=secret)}}
        backend = QiskitBackend(
            cloud.device(), shots=9, options=options, store=tmp_path, **ANY_SHOTS
        )
        return QuantumSVC(FidelityKernel(backend=backend), C=1).fit(X, [0, 1])

    save(fitted := model(SECRET), tmp_path / "model.qkern")
    with zipfile.ZipFile(tmp_path / "model.qkern") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert SECRET.encode() not in content + (tmp_path / "results.sqlite").read_bytes()
    assert SECRET not in fitted.__repr__(N_CHAR_MAX=10**6) + fitted._repr_html_()
    assert load(tmp_path / "model.qkern").kernel_.backend.options["run_options"] == {
        "headers": {"Accept": "json"},
        "pairs": [("Accept", "json")],
        "lines": [""],
        "proxy": "https://x.invalid/a",
        "url": "https://x.invalid/?chip=1",
        "client": None,
    }
    assert fitted.get_params()["kernel__backend__options"]["run_options"]["api_key"] == SECRET
    model("a-new-key")
    assert len(cloud.jobs) == 1


@pytest.mark.parametrize("name", forms(SECRET))
def test_a_pickle_is_refused_whatever_form_the_credential_has(name):
    sampler = StatevectorSampler()
    sampler.home, sampler.accepts = "https://x.invalid/a@b?chip=1", [("Accept", "json")]
    pickle.dumps(QiskitBackend(sampler))
    setattr(sampler, name, forms(SECRET)[name])
    with pytest.raises(TypeError, match="may hold your token") as refusal:
        pickle.dumps(QiskitBackend(sampler))
    assert SECRET not in str(refusal.value)
