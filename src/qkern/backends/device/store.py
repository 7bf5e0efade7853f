"""The durable record of what a device has measured, and of the jobs that were sent to it.

docs/file-formats.md gives the format. Every row carries a checksum, which is checked on reading.
"""

import errno
import hashlib
import json
import os
import sqlite3
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from qkern._utils.files import atomic_write, lock
from qkern.backends.device.errors import StoreError

FORMAT = 1
FILE_NAME = "results.sqlite"
DIGEST_BYTES = 16
"""With 128 bits, two different contents are not expected to share a digest before 2^64 of them."""
KEY_BYTES = 3 * DIGEST_BYTES
"""A result's key is the digest of its experiment, and those of its two rows."""
# The states of a job.
PENDING = "pending"
DONE = "done"
FAILED = "failed"
SESSION = "session"
"""The outcome of a record that stands for a session's time, and is no job."""
_APPLICATION = int.from_bytes(b"qkrn")
_BUSY_TIMEOUT_SECONDS = 600
"""How long to wait for another process's transaction. Not tuned: it is far longer than any
should take, as giving up stops a run that is being paid for."""
_MOST_CACHED_JOBS = 8192
"""The ended jobs that are kept decoded. Not tuned: it trades memory for decoding again."""
_PRIMARY_ERROR_CODE = 0xFF
"""The bits of SQLite's extended error code that hold the primary code."""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
"""SQLite's errors that are about a file's content. The last is that of a missing table."""
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE results (key BLOB PRIMARY KEY, counts BLOB, date TEXT, tag TEXT, checksum BLOB)
    WITHOUT ROWID;
CREATE TABLE jobs (tag TEXT PRIMARY KEY, device TEXT, spender TEXT, state TEXT, job_id TEXT,
    date TEXT, executions INTEGER, shapes TEXT, keys BLOB, checksum BLOB);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE TABLE notes (subject TEXT PRIMARY KEY, note TEXT, checksum BLOB);
"""


StoredCounts = tuple[bytes, str]
"""The packed counts of one circuit, and the date on which its job was sent."""
_Row = Sequence[Any]
"""The fields of a row of any table."""


class JobRecord(NamedTuple):
    """What a store knows of a job.

    It is written before the job is sent, so that a killed run leaves a trace of it. The fields up
    to `keys` are the columns of the table `jobs`. The others are kept by name in a note.
    """

    tag: str
    """qkern's own name for the job, which it has before the service gives it an id."""
    device: str
    """The identity of the device and its sampler."""
    budget_id: str
    """The backend and its clones whose budget it counts against: the column `spender`."""
    state: str
    job_id: str
    date: str
    executions: int
    shapes: str
    """JSON: the number of circuits and of measured bits in each of the job's parts."""
    keys: bytes
    """The key of each circuit, one after another."""
    name: str = ""
    """The device's name."""
    address: list[str | None] | None = None
    """The arguments of `device_named`, if it can reach the device."""
    work: str = ""
    """A digest of all the circuits of the call that sent it."""
    caps: list[float | None] | None = None
    """The `max_executions`, `max_minutes` and `max_cost` under which it was sent."""
    measured: list[list[int]] | None = None
    """The physical qubits of each part."""
    estimate: float = 0.0
    """The seconds that it was planned to take, or 0 in a session."""
    seconds: float = 0.0
    """What counts against the budget. If `timed`, the service said so."""
    timed: bool = False
    limit: float | None = None
    """The seconds after which the service stops it."""
    held: float = 0.0
    """The seconds that no other job may use, until it is known what this one took."""
    started: bool = True
    """False only if it is known to have cost nothing."""
    outcome: str = ""
    """How it ended, in more detail than `state`."""
    fees: float | None = None
    """The price of its shots and of the job itself, without that of its time, if it was known."""

    @property
    def label(self) -> str:
        """The name by which a user can find the job: its id, or its tag if no id has arrived."""
        return self.job_id or self.tag

    def each_key(self) -> list[bytes]:
        """The key of each of its circuits, in order."""
        return [self.keys[k : k + KEY_BYTES] for k in range(0, len(self.keys), KEY_BYTES)]

    def parts(self) -> list[list[int]]:
        """For each compiled circuit in the job: how often it is bound, and its measured bits."""
        return json.loads(self.shapes)

    def n_circuits(self) -> int:
        return sum(n_circuits for n_circuits, _ in self.parts())

    def shots(self) -> int:
        """The shots of each of its circuits."""
        return self.executions // self.n_circuits()


_N_COLUMNS = JobRecord._fields.index("name")
_STATE_COLUMN = JobRecord._fields.index("state")


def new_tag() -> str:
    """A `tag` that no other job has."""
    return f"qkern-{uuid.uuid4().hex}"


def now() -> str:
    """The time in ISO 8601 and UTC, so that dates sort as text."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def digest(content: bytes) -> bytes:
    """The hash from which a store's keys, identities and checksums are made."""
    return hashlib.blake2b(content, digest_size=DIGEST_BYTES).digest()


def _checksum(row: _Row) -> bytes:
    """The digest of a row's fields. Each follows its length, so that none can run into the next."""
    encoded = [field if isinstance(field, bytes) else str(field).encode() for field in row]
    return digest(b"".join([len(field).to_bytes(4, "little") + field for field in encoded]))


def _decode_job(row: tuple[Any, ...]) -> JobRecord | None:
    """The record in a job's row joined with its note's, or None if one of the two is damaged."""
    *columns, checksum, subject, note, note_checksum = row
    if checksum != _checksum(columns):
        return None
    job = JobRecord(*columns)
    job = job._replace(started=job.state != FAILED)  # unless a note says otherwise
    if not subject:
        return job
    if note_checksum != _checksum([subject, note]):
        return None
    # A later version may have noted fields that this one does not know.
    noted = {name: value for name, value in json.loads(note).items() if name in job._fields}
    return job._replace(**noted)


_decode_job_cached = lru_cache(maxsize=_MOST_CACHED_JOBS)(_decode_job)


class Store:
    """A folder with one SQLite file of results, jobs and notes. It is made at the first write.

    Each call opens a connection of its own, so threads and forked processes may share a Store.

    Parameters
    ----------
    durable : whether a write waits until it is on the disk.
    tally : another store, which gets a copy of each job's record.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, durable: bool = True, tally: "Store | None" = None
    ) -> None:
        self.tally = tally
        self.folder = Path(folder).expanduser().absolute()
        self.file = self.folder / FILE_NAME
        self._durable = durable
        if self.folder.exists() and not self.folder.is_dir():
            raise StoreError(f"A store is a folder, and {self.folder} is a file.")

    def verify(self) -> None:
        """Check every row. Damage to a key would otherwise pass for a circuit that never ran."""
        with self._connection() as database:
            [verdict] = database.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise self._damaged(verdict)
        for table in ("results", "jobs", "notes"):
            for _ in self._select(table, "1"):
                pass  # reading a row checks it

    def keys(self, experiment: bytes) -> Iterator[bytes]:
        """The keys of all results of the experiment with this digest."""
        query = "SELECT key FROM results WHERE key BETWEEN ? AND ?"
        last = experiment.ljust(KEY_BYTES, b"\xff")
        with self._connection() as database:
            yield from (key for (key,) in database.execute(query, (experiment, last)))

    def results(self, keys: Sequence[bytes]) -> list[StoredCounts]:
        """The counts and the date under each key. All must be in the store."""
        distinct = set(keys)
        rows = self._select("results", f"key IN ({_placeholders(len(distinct))})", *distinct)
        found = {key: (counts, date) for key, counts, date, _ in rows}
        if len(found) < len(distinct):
            raise self._damaged("a result that was measured is missing")
        return [found[key] for key in keys]

    def jobs(self) -> list[JobRecord]:
        """All jobs, in the order in which they were sent."""
        return self._jobs_where("1")

    def pending(self, device: str) -> list[JobRecord]:
        """The jobs that are not known to have ended, on the device with this identity."""
        return self._jobs_where("state = ? AND device = ?", PENDING, device)

    def jobs_of(self, budget_id: str) -> list[JobRecord]:
        """The jobs that were sent under this budget."""
        return self._jobs_where("spender = ?", budget_id)

    def jobs_for(self, work: str) -> list[JobRecord]:
        """The jobs that were sent, in any run, by a call with this digest of its circuits."""
        return self._jobs_where("instr(note, ?)", work)

    def jobs_tagged(self, tag: str) -> list[JobRecord]:
        """The one job with this tag, if there is one."""
        return self._jobs_where("tag = ?", tag)

    def jobs_without_notes(self) -> list[JobRecord]:
        """The jobs that have only their row in the table `jobs`."""
        return self._jobs_where("subject IS NULL")

    def note(self, subject: str) -> str | None:
        """The note on a subject, or None."""
        notes = dict(self._select("notes", "subject = ?", subject))
        return notes.get(subject)

    def notes_with_prefix(self, prefix: str) -> dict[str, str]:
        """The notes whose subjects begin with a prefix, by the rest of each subject."""
        last = f"{prefix}~"  # the last printable character of ASCII
        rows = self._select("notes", "subject BETWEEN ? AND ?", prefix, last)
        return {subject.removeprefix(prefix): note for subject, note in rows}

    def device_names(self) -> dict[str, str]:
        """The name of the device behind each identity, from the notes on experiments."""
        # An experiment's subject is its digest, and every other subject has a space.
        rows = self._select("notes", "NOT instr(subject, ' ')")
        experiments = [json.loads(note) for _, note in rows]
        return {facts["device"]: facts["device_name"] for facts in experiments}

    def add_notes(self, notes: dict[str, str]) -> None:
        """Keep these notes, by subject. A subject that has a note already keeps its first one."""
        with self._transaction() as database:
            _insert(database, "notes", notes.items(), on_conflict="IGNORE")

    def record(self, job: JobRecord, results: Iterable[_Row] = ()) -> None:
        """Write or replace a job's record, and add these rows of results, in one transaction."""
        noted = dict(zip(job._fields[_N_COLUMNS:], job[_N_COLUMNS:], strict=True))
        note = (f"job {job.tag}", json.dumps(noted))
        with self._transaction() as database:
            _insert(database, "results", results, on_conflict="IGNORE")  # a result never changes
            _insert(database, "jobs", [job[:_N_COLUMNS]], on_conflict="REPLACE")
            _insert(database, "notes", [note], on_conflict="REPLACE")
        if self.tally is not None:
            self.tally.record(job._replace(keys=b""))

    def finish(self, job: JobRecord, counts: Sequence[bytes | None]) -> None:
        """End a job and keep its results, at once. They get the date of its sending.

        `counts` has None for each circuit that gave no result, and is empty if none gave one.
        """
        results = []
        if counts:
            for key, packed in zip(job.each_key(), counts, strict=True):
                if packed is not None:
                    results.append((key, packed, job.date, job.tag))
        is_complete = bool(counts) and len(results) == len(counts)
        self.record(job._replace(state=DONE if is_complete else FAILED, keys=b""), results)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold the lock of this name against other threads and processes. Death releases it."""
        with ExitStack() as held:
            with self._reporting():  # the errors of taking the lock, and not of the caller's work
                self.folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(lock(self.folder / f"{name}.lock"))
            yield

    def _jobs_where(self, condition: str, *values: str) -> list[JobRecord]:
        """The jobs whose row and note meet an SQL condition, in the order of their sending."""
        if not self.file.exists():
            return []
        query = (
            "SELECT jobs.*, notes.* FROM jobs LEFT JOIN notes ON subject = 'job ' || tag "
            f"WHERE {condition} ORDER BY date, jobs.rowid"
        )
        with self._connection() as database:
            rows = database.execute(query, values).fetchall()
        jobs = []
        for row in rows:
            # A budget reads all its jobs before each new one, so they are cached. Pending ones
            # are not: they hold their keys, which are large, and they are few.
            job = _decode_job(row) if row[_STATE_COLUMN] == PENDING else _decode_job_cached(row)
            if job is None:
                raise self._damaged("a row of its jobs does not match its checksum")
            jobs.append(job)
        return jobs

    def _select(self, table: str, condition: str, *values: str | bytes) -> Iterator[Any]:
        """The fields of each row that meets an SQL condition, once its checksum is checked."""
        query = f"SELECT * FROM {table} WHERE {condition}"
        with self._connection() as database:
            for *row, checksum in database.execute(query, values):
                if checksum != _checksum(row):
                    raise self._damaged(f"a row of its {table} does not match its checksum")
                yield row

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection whose writes take effect together, or not at all."""
        if not self.file.exists():
            self._create()
        with self._connection() as database, database:
            if not self._durable:
                database.execute("PRAGMA synchronous = OFF")
            yield database

    def _create(self) -> None:
        """Make the file with its tables. It appears whole, so an empty one is known as damaged."""
        with self.lock("create"), self._reporting(), tempfile.TemporaryDirectory() as folder:
            if self.file.exists():  # another process was quicker
                return
            draft = Path(folder, self.file.name)
            _empty_database(draft).close()
            with atomic_write(self.file) as file:
                file.write(draft.read_bytes())

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """A connection to the file, or to an empty store in memory if there is no file yet."""
        with self._reporting():
            if self.file.exists():
                database = sqlite3.connect(self.file, timeout=_BUSY_TIMEOUT_SECONDS)
            else:
                database = _empty_database(":memory:")
            with closing(database):
                self._require_format(database)
                yield database

    def _require_format(self, database: sqlite3.Connection) -> None:
        """Refuse a database that is not qkern's, or is of another format."""
        if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
            raise self._damaged("it is not a store of qkern")
        [found] = database.execute("PRAGMA user_version").fetchone()
        if found != FORMAT:
            raise StoreError(
                f"{self.file} has format {found}, and this qkern reads format {FORMAT}. "
                "Upgrade qkern, or give another folder as the store."
            )

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Turn the errors of the system and of SQLite into a StoreError that gives the remedy."""
        try:
            yield
        except StoreError:
            raise
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            raise self._unusable(error.strerror or str(error), is_full) from error
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & _PRIMARY_ERROR_CODE
            if code in _DAMAGE:
                raise self._damaged(str(error)) from error
            raise self._unusable(str(error), is_full=code == sqlite3.SQLITE_FULL) from error
        # SQLite quotes a damaged schema in its message, which then may not decode.
        except UnicodeDecodeError as error:
            raise self._damaged(str(error)) from error

    def _unusable(self, detail: str, is_full: bool) -> StoreError:
        """The error for a fault of the system. SQLite undoes a failed write, so nothing is lost."""
        remedy = "Free some space and rerun."
        if not is_full:  # SQLite reports a quota as any other error of the disk
            remedy = f"Check that its folder can be written. If the disk is full: {remedy.lower()}"
        return StoreError(
            f"The store {self.file} cannot be written or read just now: {detail}. The results in "
            f"it are intact, so keep it. {remedy}"
        )

    def _damaged(self, detail: str) -> StoreError:
        """The error for a file whose content cannot be trusted."""
        return StoreError(
            f"The store {self.file} is damaged: {detail}. Restore it from a "
            "backup, or move it aside to measure again."
        )


def _insert(
    database: sqlite3.Connection, table: str, rows: Iterable[_Row], on_conflict: str
) -> None:
    """Insert rows, each with its checksum. A key that exists is met with IGNORE or REPLACE."""
    sealed = [(*row, _checksum(row)) for row in rows]
    if sealed:
        values = _placeholders(len(sealed[0]))
        database.executemany(f"INSERT OR {on_conflict} INTO {table} VALUES ({values})", sealed)


def _placeholders(count: int) -> str:
    """SQL's "?,?,?" for `count` values."""
    return ",".join(["?"] * count)


def _empty_database(path: str | Path) -> sqlite3.Connection:
    """A connection to a new database with a store's tables."""
    database = sqlite3.connect(path)
    database.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; {_SCHEMA}")
    return database
