"""A device with a queue, a clock and a bill, and the faults that can befall it."""

import json
import uuid
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

import numpy as np

TOKEN = "a-secret-token"


class Death(BaseException):
    """The process is killed: no handler of errors or of Ctrl-C runs."""


class Lost(Exception):
    """A request or its answer. Each transport raises its own error for it."""


class Refused(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Job:
    circuits: list
    """For each, something that tells it from the others, and its outcomes' probabilities."""
    shots: int
    tag: str | None
    created: float
    limit: float | None = None
    about: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    state: str = "queued"
    """Or running, done, failed, too long, cancelled."""
    fate: str = "done"
    seconds: float = 0
    end: float = 0
    samples: list | None = None

    @property
    def executions(self):
        return len(self.circuits) * self.shots


class Cloud:
    """A subclass speaks one provider's protocol: `route`, `answer` and `device`."""

    shot_seconds, queue_seconds = 250e-6, 3.0

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.reset()

    def reset(self):
        self.jobs, self.clock, self.n_refused = {}, 0.0, 0
        self.jobs_a_minute = None
        self.fate = lambda job: "done"
        self.before = self.after = lambda kind: None
        """Called around each request with its kind: submit, poll, result or other."""

    def sleep(self, seconds):
        self.clock += max(seconds, 2)
        free = 0
        for job in self.jobs.values():
            start = max(free, job.created + self.queue_seconds)
            if job.state == "queued" and start <= self.clock:
                self._start(job, start)
            if job.state == "running" and job.end <= self.clock:
                job.state = job.fate
            free = max(free, job.end)

    def _start(self, job, start):
        job.state, job.fate = "running", self.fate(job)
        job.seconds = 2 + job.executions * self.shot_seconds
        if job.limit is not None and (job.seconds > job.limit or job.fate == "too long"):
            job.fate, job.seconds = "too long", job.limit
        job.end = start + job.seconds
        job.samples = [self.rng.choice(len(p), job.shots, p=p) for _, p in job.circuits]

    def accept(self, circuits, shots, tag, **more):
        recent = sum(job.created > self.clock - 60 for job in self.jobs.values())
        if self.jobs_a_minute and recent >= self.jobs_a_minute:
            self.n_refused += 1
            raise Refused(429, "Slow down")
        job = Job(circuits, shots, tag, self.clock, **more)
        self.jobs[job.id] = job
        return job

    def job(self, job_id):
        if job_id not in self.jobs:
            raise Refused(404, "There is none of that id")
        return self.jobs[job_id]

    def cancel(self, job_id):
        if (job := self.job(job_id)).state != "queued":
            raise Refused(409, "Too late")
        job.state = "cancelled"

    def request(self, method, url, body):
        """The status and the body of the answer."""
        parts = urlsplit(url)
        path = parts.path.strip("/").split("/")
        query = {name: values[0] for name, values in parse_qs(parts.query).items()}
        kind = self.route(method, path)
        try:
            self.before(kind)
            answer = self.answer(kind, method, path, query, body)
            self.after(kind)
        except Refused as refusal:
            return refusal.status, json.dumps({"code": 0, "message": refusal.message}).encode()
        return 200, (answer if isinstance(answer, str) else json.dumps(answer)).encode()

    def states(self):
        return [job.state for job in self.jobs.values()]

    @property
    def billed_executions(self):
        return sum(job.executions for job in self.jobs.values() if job.seconds)

    @property
    def billed_seconds(self):
        return sum(job.seconds for job in self.jobs.values())

    @property
    def totals(self):
        """Circuits, shots and jobs."""
        jobs = self.jobs.values()
        return sum(len(j.circuits) for j in jobs), sum(j.executions for j in jobs), len(jobs)


def probabilities(gates, measured):
    """Of each outcome, with `measured[0]` as its lowest bit. So is a gate's first qubit."""
    qubits = sorted({*measured, *(qubit for _, on in gates for qubit in on)})
    state = np.zeros([2] * len(qubits), complex)
    state.flat[0] = 1
    for matrix, on in gates:
        axes, n = [qubits.index(qubit) for qubit in reversed(on)], len(on)
        state = np.tensordot(np.reshape(matrix, [2] * 2 * n), state, (range(n, 2 * n), axes))
        state = np.moveaxis(state, range(n), axes)
    read = [qubits.index(qubit) for qubit in reversed(measured)]
    weights = np.moveaxis(np.abs(state) ** 2, read, range(len(read))).reshape(2 ** len(read), -1)
    return weights.sum(axis=1) / weights.sum()


def circuit_probabilities(circuit):
    def places(bits):
        return [circuit.find_bit(bit).index for bit in bits]

    steps = [step for step in circuit.data if step.name != "barrier"]
    reads = sorted(places([*s.clbits, *s.qubits]) for s in steps if s.name == "measure")
    gates = [(s.operation.to_matrix(), places(s.qubits)) for s in steps if s.name != "measure"]
    return probabilities(gates, [qubit for _, qubit in reads])


def bits_of(samples, n_bits):
    """Shape (shots, bits), the lowest bit first."""
    return samples[:, None] >> np.arange(n_bits) & 1
