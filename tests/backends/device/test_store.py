import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit.primitives import BaseSamplerV2, BitArray
from services import ANY_SHOTS

from qkern import AngleFeatureMap, FidelityKernel, QiskitBackend
from qkern.backends.device import counts
from qkern.backends.device.errors import StoreError
from qkern.backends.device.store import DONE, PENDING, JobRecord, Store, digest, now
from qkern.backends.scores import as_seen

FORMAT_1 = Path(__file__).parent / "format_1"
ROWS = np.array([[0.0, 1.0], [0.5, 2.0], [3.0, 1.5]])
pytestmark = pytest.mark.filterwarnings("ignore:.*a sampler of another class")
HITS = [[100, 72, 0], [72, 100, 9], [0, 9, 100]]


class Refusing(BaseSamplerV2):
    def run(self, pubs, *, shots=None):
        pytest.fail("A circuit was sent.")


def stored_matrix(folder, sampler=None):
    backend = QiskitBackend(sampler or Refusing(), shots=100, store=folder, **ANY_SHOTS)
    return FidelityKernel(AngleFeatureMap(), backend=backend)(ROWS)


@pytest.fixture
def file(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "store") / "results.sqlite"


def change(file, statement):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement).fetchall()


def test_format_1_still_answers(file):
    np.testing.assert_allclose(100 * stored_matrix(file.parent), HITS)


def test_raw_counts_are_kept_with_their_date(tmp_path):
    class Fixed(BaseSamplerV2):
        def run(self, pubs, *, shots=None):
            bits = BitArray(np.tile(np.uint8([0] * 70 + [2] * 30)[:, None], (6, 1, 1)), 2)
            result = [SimpleNamespace(data=SimpleNamespace(meas=bits))]
            return SimpleNamespace(job_id=lambda: "abc", result=lambda: result)

    np.testing.assert_allclose(stored_matrix(tmp_path, Fixed()), 0.7)
    query = "SELECT counts, results.date, job_id FROM results JOIN jobs USING (tag)"
    [(blob, date, job_id)] = set(change(tmp_path / "results.sqlite", query))
    assert (blob, job_id) == (bytes([70, 0, 0, 0, 0, 30, 0, 0, 0, 2]), "abc")
    assert abs((datetime.fromisoformat(now()) - datetime.fromisoformat(date)).total_seconds()) < 600


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE results SET counts = x'6400000000'", "checksum"),
        ("UPDATE results SET key = randomblob(48)", "checksum"),
        ("UPDATE jobs SET state = 'pending'", "checksum"),
        ("DROP TABLE results", "no such table"),
        ("PRAGMA user_version = 2", "format 2.*Upgrade"),
        ("PRAGMA application_id = 0", "not a store of qkern"),
    ],
)
def test_a_changed_store_is_reported(file, statement, message):
    change(file, statement)
    with pytest.raises(StoreError, match=message):
        stored_matrix(file.parent)


def test_damage_after_the_first_reading_is_reported(file):
    kernel = FidelityKernel(AngleFeatureMap(), backend=QiskitBackend(Refusing(), shots=100))
    kernel.set_params(backend__store=file.parent)(ROWS)
    change(file, "UPDATE results SET counts = x'6400000000'")
    with pytest.raises(StoreError, match="checksum"):
        kernel(ROWS)


def test_a_store_is_made_without_serialize(tmp_path, monkeypatch):
    class Plain(sqlite3.Connection):
        serialize = deserialize = None

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Plain))
    Store(tmp_path).add_notes({"subject": "note"})
    assert Store(tmp_path).note("subject") == "note"


def test_the_release_is_not_trusted_on_which_sampler_measured(file):
    with pytest.warns(UserWarning, match="another class than Refusing"):
        stored_matrix(file.parent)
    backend = QiskitBackend(Refusing(), shots=100, store=file.parent)
    kernel = FidelityKernel(AngleFeatureMap(), backend=backend)
    more = np.vstack([ROWS, [[1, 1]]])
    assert kernel.plan(more).circuits == 10
    backend.set_params(backend=type("S", (Refusing,), {})())  # the class that wrote it
    assert kernel.plan(more).circuits == 4


def test_a_file_is_not_a_store(file):
    with pytest.raises(StoreError, match="is a folder"):
        stored_matrix(file)


WHOLE = (FORMAT_1 / "results.sqlite").read_bytes()
# Most of the file is unused zeros, where a change does no harm.
PLACES = st.sampled_from([*range(100), *np.flatnonzero(np.frombuffer(WHOLE, np.uint8)).tolist()])


@settings(max_examples=250)
@given(
    st.lists(st.tuples(PLACES, st.binary(min_size=1, max_size=12)), max_size=3),
    st.none() | st.integers(0, len(WHOLE)),
)
def test_damage_is_never_read_as_data_or_paid_for(patches, length):
    content = bytearray(WHOLE)
    for place, patch in patches:
        content[place : place + len(patch)] = patch
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "results.sqlite").write_bytes(content[:length])
        try:
            matrix = stored_matrix(folder)
        except StoreError:
            assert content[:length] != WHOLE
        else:
            np.testing.assert_allclose(100 * matrix, HITS)


@given(st.dictionaries(st.binary(min_size=32, max_size=32), st.binary(), min_size=1, max_size=20))
def test_what_is_stored_comes_back(results):
    experiment = digest(b"experiment")
    keys = [experiment + key for key in results]
    job = JobRecord("tag", "device", "me", PENDING, "", now(), 7, "[]", b"".join(keys))
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder, durable=False)
        store.record(job)
        assert (store.pending("device"), store.pending("other")) == ([job], [])
        store.finish(job, list(results.values()))
        store.verify()
        assert [counts for counts, _ in store.results(keys * 2)] == list(results.values()) * 2
        assert (list(store.keys(experiment)), list(store.keys(digest(b"")))) == (sorted(keys), [])
        assert store.pending("device") == store.jobs_of("you") == []
        assert store.jobs_of("me") == [job._replace(state=DONE, keys=b"")]


@given(st.integers(1, 70), st.integers(2, 40), st.integers(0, 2**32))
def test_counts_keep_every_bit(n_bits, shots, seed):
    bits = np.random.default_rng(seed).random((3, shots, n_bits)) < 0.1
    packed = [counts.pack(one, n_bits) for one in BitArray.from_bool_array(bits, "little").array]
    mean, variance = counts.mean_scores(packed, lambda _, seen: seen, as_seen(n_bits))
    np.testing.assert_allclose(mean, bits.mean(axis=1))
    np.testing.assert_allclose(variance, bits.var(axis=1, ddof=1) / shots, atol=1e-15)
