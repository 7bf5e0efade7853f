import json

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit_ionq import IonQProvider, ionq_gates

from services import network
from services.cloud import TOKEN, Cloud, Refused, probabilities

NAMES = {"v": "sx", "vi": "sxdg", "si": "sdg", "ti": "tdg", "xx": "rxx", "yy": "ryy", "zz": "rzz"}
STATES = {"queued": "ready", "running": "started", "done": "completed", "cancelled": "canceled"}
ONE_QUBIT, TWO_QUBIT, MINIMUM = 0.0002, 0.001, {False: 0.5, True: 4.0}
GATES = get_standard_gate_name_mapping()


def _gate(step):
    qubits = [*step.get("controls", ()), *step.get("targets", [step.get("target")])]
    if "phase" in step or "phases" in step:
        kind = getattr(ionq_gates, f"{step['gate'].upper()}Gate")
        angles = [*step["phases"], step["angle"]] if "phases" in step else [step["phase"]]
        return np.asarray(kind(*angles)), qubits
    name = "p" if step["gate"] == "z" and "rotation" in step else step["gate"]
    gate = GATES["c" * len(step.get("controls", ())) + NAMES.get(name, name)]
    return (type(gate)(step["rotation"]) if "rotation" in step else gate).to_matrix(), qubits


class IonQ(Cloud):
    """Its results are probabilities, from which the client rounds counts."""

    name = "ionq_qpu.aria-1"
    quote_form = "current"
    """Or "older", which the client reads, or None if the service gives no quotes."""

    def install(self, patch, folder):
        network.through_requests(patch, self)
        patch.setenv("IONQ_API_KEY", TOKEN)
        patch.setenv("IONQ_API_URL", "https://ionq.invalid/v0.4")

    def reset(self):
        super().reset()
        self.timing = None

    def device(self, gateset="qis"):
        return IonQProvider(TOKEN).get_backend(self.name, gateset=gateset)

    def route(self, method, path):
        if path[-1] == "estimate":
            return "other"
        kinds = {("POST", 2): "submit", ("GET", 3): "poll", ("GET", 4): "result"}
        return kinds.get((method, len(path)), "other") if path[1] == "jobs" else "other"

    def answer(self, kind, method, path, query, body):
        match path[1:]:
            case ["backends", _]:
                return {"qubits": 25}
            case ["backends", _, "characterizations"] if self.timing:
                return {"characterizations": [{"timing": self.timing}]}
            case ["jobs"] if method == "POST":
                return {"id": self._submit(json.loads(body)).id}
            case ["jobs"]:  # in pages of two
                start, jobs = int(query.get("next", 0)), [*self.jobs.values()][::-1]
                page = [{"id": job.id, "name": job.tag} for job in jobs[start : start + 2]]
                return {"jobs": page, "next": str(start + 2) if jobs[start + 2 :] else None}
            case ["jobs", "estimate"] if self.quote_form:
                return self._quote(query)
            case ["jobs", job_id]:
                return self._describe(self.job(job_id))
            case ["jobs", job_id, "status", "cancel"]:
                return self.cancel(job_id) or {}
            case ["jobs", job_id, "probabilities"]:
                each = [self._shares(samples) for samples in self.job(job_id).samples]
                return dict(enumerate(each)) if each[1:] else each[0]
        raise Refused(404, "No such path")

    @property
    def billed_money(self):
        """Each circuit bears the minimum, which debiasing raises."""
        total = 0
        for job in (job for job in self.jobs.values() if job.seconds):
            given = job.about["input"]
            for part in given.get("circuits", [given]):
                widths = [len(_gate(step)[1]) for step in part["circuit"]]
                by_gates = job.shots * (ONE_QUBIT * widths.count(1) + TWO_QUBIT * widths.count(2))
                total += max(by_gates, MINIMUM[job.shots >= 500])
        return total

    def _quote(self, query):
        gates = ONE_QUBIT * int(query["1q_gates"]) + TWO_QUBIT * int(query["2q_gates"])
        price = int(query["shots"]) * gates
        rate = {"job_cost_minimum": MINIMUM[query["error_mitigation"] == "true"]}
        if self.quote_form == "older":
            return {"estimated_cost": price, "cost_unit": "usd", "rate_information": rate}
        return {"estimated_total_cost": price, "rate_card": {"rates": [rate]}}

    def _submit(self, request):
        given, shots = request["input"], request["shots"]
        if shots > 10_000:
            raise Refused(400, "shots must be at most 10000")
        circuits = [part["circuit"] for part in given.get("circuits", [given])]
        qubits = range(given["qubits"])
        circuits = [(str(steps), probabilities([*map(_gate, steps)], qubits)) for steps in circuits]
        return self.accept(circuits, shots, request["name"], about=request)

    def _shares(self, samples):
        outcomes, counts = np.unique(samples, return_counts=True)
        return dict(zip(outcomes.tolist(), (counts / len(samples)).round(3).tolist(), strict=True))

    def _describe(self, job):
        return {
            "id": job.id,
            "status": STATES.get(job.state, "failed"),
            "metadata": job.about["metadata"],
            "started_at": "2030-01-01T00:00:00Z" if job.seconds else None,
            "execution_duration_ms": 1000 * job.seconds,
            "stats": {"circuits": len(job.circuits), "qubits": job.about["input"]["qubits"]},
            "failure": {"code": "InternalError", "error": "Too warm"},
            "results": {"probabilities": {"url": f"/v0.4/jobs/{job.id}/probabilities"}},
        }
