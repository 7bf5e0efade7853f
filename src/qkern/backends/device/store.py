"""The durable record of what a device has measured, and of the jobs that were sent to it.

docs/file-formats.md gives the format. Every row carries a checksum, which is checked on reading.
"""

import errno
import hashlib
import json
import os
import sqlite3
import tempfile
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
KEY_BYTES = 3 * DIGEST_BYTES
PENDING, DONE, FAILED = "pending", "done", "failed"
SESSION = "session"
"""The outcome of a record that stands for a session's time, and is no job."""
_APPLICATION = int.from_bytes(b"qkrn")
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


class JobRecord(NamedTuple):
    """Written before the job is sent, so that a killed run leaves a trace of it."""

    tag: str
    device: str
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
    # The rest is kept in a note, which qkern 0.1.0 did not write.
    name: str = ""
    address: Any = None
    """The arguments of `device_named`, if it can reach the device."""
    work: str = ""
    """A digest of all the circuits of the call that sent it."""
    caps: Any = None
    """The `max_executions`, `max_minutes` and `max_cost` under which it was sent."""
    measured: Any = None
    """The physical qubits of each part."""
    estimate: float = 0.0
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
    fees: float | None = None
    """The price of its shots and of the job itself, without that of its time, if it was known."""

    def each_key(self) -> list[bytes]:
        return [self.keys[k : k + KEY_BYTES] for k in range(0, len(self.keys), KEY_BYTES)]

    def parts(self) -> list[list[int]]:
        return json.loads(self.shapes)

    def shots(self) -> int:
        return self.executions // sum(n_circuits for n_circuits, _ in self.parts())


_N_COLUMNS = JobRecord._fields.index("name")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=DIGEST_BYTES).digest()


def _checksum(row: Iterable[Any]) -> bytes:
    fields = (field if isinstance(field, bytes) else str(field).encode() for field in row)
    return digest(b"".join([len(field).to_bytes(4, "little") + field for field in fields]))


def _job_of(row: tuple[Any, ...]) -> JobRecord | None:
    """From a job's row and its note's, or None if one of them is damaged."""
    *columns, checksum, subject, note, note_checksum = row
    if checksum != _checksum(columns) or (subject and note_checksum != _checksum([subject, note])):
        return None
    job, more = JobRecord(*columns), json.loads(note or "{}")
    known = {name: more[name] for name in more.keys() & job._fields}
    return job._replace(started=job.state != FAILED)._replace(**known)


_ended_job_of = lru_cache(maxsize=8192)(_job_of)


class Store:
    """A folder with one SQLite file. Until something is written, it need not exist.

    Each call opens a connection of its own, so threads and forked processes may share a Store.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, durable: bool = True, tally: "Store | None" = None
    ) -> None:
        """`tally` gets a copy of each job's record."""
        self.tally = tally
        self.folder = Path(folder).expanduser().absolute()
        self.file = self.folder / FILE_NAME
        self._durable = durable
        if self.folder.exists() and not self.folder.is_dir():
            raise StoreError(f"A store is a folder, and {self.folder} is a file.")

    def verify(self) -> None:
        """Read everything. Damage to a key would otherwise pass for a circuit that never ran."""
        with self._connection() as database:
            if (verdict := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise self._damaged(verdict)
        for table in ("results", "jobs", "notes"):
            for _ in self._select(table, "1"):
                pass

    def keys(self, experiment: bytes) -> Iterator[bytes]:
        """The keys of the results that begin with this digest."""
        query = "SELECT key FROM results WHERE key BETWEEN ? AND ?"
        last = experiment.ljust(KEY_BYTES, b"\xff")
        with self._connection() as database:
            yield from (key for (key,) in database.execute(query, (experiment, last)))

    def results(self, keys: Sequence[bytes]) -> list[tuple[bytes, str]]:
        """The counts and the date of each."""
        distinct = set(keys)
        where = f"key IN ({','.join('?' * len(distinct))})"
        found = {row[0]: (row[1], row[2]) for row in self._select("results", where, *distinct)}
        if len(found) < len(distinct):
            raise self._damaged("a result that was measured is missing")
        return [found[key] for key in keys]

    def jobs(self, where: str = "1", *values: Any) -> list[JobRecord]:
        """In the order in which they were sent."""
        if not self.file.exists():
            return []
        query = (
            "SELECT jobs.*, notes.* FROM jobs LEFT JOIN notes ON subject = 'job ' || tag "
            f"WHERE {where} ORDER BY date, jobs.rowid"
        )
        with self._connection() as database:
            rows = database.execute(query, values).fetchall()
        # A budget reads all its jobs before each new one. Pending ones are large, and few.
        jobs = [_job_of(row) if row[3] == PENDING else _ended_job_of(row) for row in rows]
        if None in jobs:
            raise self._damaged("a row of its jobs does not match its checksum")
        return [*filter(None, jobs)]

    def pending(self, device: str) -> list[JobRecord]:
        return self.jobs("state = ? AND device = ?", PENDING, device)

    def jobs_of(self, budget_id: str) -> list[JobRecord]:
        return self.jobs("spender = ?", budget_id)

    def jobs_for(self, work: str) -> list[JobRecord]:
        return self.jobs("instr(note, ?)", work)

    def has_former_jobs(self) -> bool:
        """Whether qkern 0.1.0 has sent any."""
        return bool(self.jobs("subject IS NULL"))

    def notes_after(self, start: str) -> dict[str, str]:
        """By the rest of each subject that begins so."""
        rows = self._select("notes", "subject BETWEEN ? AND ?", start, f"{start}~")
        return {subject.removeprefix(start): note for subject, note in rows}

    def experiments(self) -> list[dict[str, Any]]:
        """The notes on all of them."""
        rows = self._select("notes", "NOT instr(subject, ' ')")
        return [json.loads(note) for _, note in rows]

    def note(self, subject: str) -> str | None:
        rows = list(self._select("notes", "subject = ?", subject))
        return rows[0][1] if rows else None

    def add_notes(self, notes: dict[str, str]) -> None:
        self._write(replace=False, notes=notes.items())

    def record(self, job: JobRecord, results: Iterable[Sequence[Any]] = ()) -> None:
        more = dict(zip(job._fields[_N_COLUMNS:], job[_N_COLUMNS:], strict=True))
        note = f"job {job.tag}", json.dumps(more)
        self._write(results=results, jobs=[job[:_N_COLUMNS]], notes=[note], replace=True)
        if self.tally is not None:
            self.tally.record(job._replace(keys=b""))

    def finish(self, job: JobRecord, counts: Sequence[bytes | None]) -> None:
        """End a job and keep the results that it has, at once. They get the date of its sending."""
        pairs = zip(job.each_key(), counts, strict=True) if counts else ()
        results = [(key, blob, job.date, job.tag) for key, blob in pairs if blob is not None]
        state = DONE if counts and len(results) == len(counts) else FAILED
        self.record(job._replace(state=state, keys=b""), results)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Wait until no other thread or process holds this name. Death releases it."""
        with ExitStack() as held:
            with self._reporting():  # of taking the lock, and not of the caller's own work
                self.folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(lock(self.folder / f"{name}.lock"))
            yield

    def _select(self, table: str, where: str, *values: Any) -> Iterator[list[Any]]:
        with self._connection() as database:
            for *row, checksum in database.execute(f"SELECT * FROM {table} WHERE {where}", values):
                if checksum != _checksum(row):
                    raise self._damaged(f"a row of its {table} does not match its checksum")
                yield row

    def _write(self, replace: bool, **tables: Iterable[Sequence[Any]]) -> None:
        """One transaction. Only a job's row and its note change: the first of any other stays."""
        if not self.file.exists():
            self._create()
        with self._connection() as database, database:
            if not self._durable:
                database.execute("PRAGMA synchronous = OFF")
            for table, rows in tables.items():
                on_conflict = "REPLACE" if replace and table != "results" else "IGNORE"
                if sealed := [(*row, _checksum(row)) for row in rows]:
                    marks = ",".join("?" * len(sealed[0]))
                    insert = f"INSERT OR {on_conflict} INTO {table} VALUES ({marks})"
                    database.executemany(insert, sealed)

    def _create(self) -> None:
        # The file appears whole, so an empty one is known to be damaged.
        with self.lock("create"), self._reporting(), tempfile.TemporaryDirectory() as folder:
            if not self.file.exists():
                _empty_database(draft := Path(folder, self.file.name)).close()
                with atomic_write(self.file) as file:
                    file.write(draft.read_bytes())

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._reporting():
            exists = self.file.exists()
            opened = sqlite3.connect(self.file, timeout=600) if exists else _empty_database()
            with closing(opened) as database:
                if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
                    raise self._damaged("it is not a store of qkern")
                if (found := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
                    raise StoreError(
                        f"{self.file} has format {found}, and this qkern reads format {FORMAT}. "
                        "Upgrade qkern, or give another folder as the store."
                    )
                yield database

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            raise self._unusable(error.strerror or str(error), is_full) from error
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF  # its primary
            if code in _DAMAGE:
                raise self._damaged(str(error)) from error
            raise self._unusable(str(error), code == sqlite3.SQLITE_FULL) from error
        # SQLite quotes a damaged schema in its message, which then may not decode.
        except UnicodeDecodeError as error:
            raise self._damaged(str(error)) from error

    def _unusable(self, detail: str, is_full: bool) -> StoreError:
        """The fault is the system's. SQLite undoes a write that failed, so nothing is harmed."""
        remedy = "Free some space and rerun."
        if not is_full:  # SQLite reports a quota as any other error of the disk
            remedy = f"Check that its folder can be written. If the disk is full: {remedy.lower()}"
        return StoreError(
            f"The store {self.file} cannot be written or read just now: {detail}. The results in "
            f"it are intact, so keep it. {remedy}"
        )

    def _damaged(self, detail: str) -> StoreError:
        return StoreError(
            f"The store {self.file} is damaged: {detail}. Restore it from a "
            "backup, or move it aside to measure again."
        )


def _empty_database(path: str | Path = ":memory:") -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; {_SCHEMA}")
    return database
