import json
from math import pi
from pathlib import Path

from aqt_connector import ArnicaConfig
from aqt_connector._domain.auth_service import AuthService
from qiskit.circuit.library import RGate, RXXGate, RZGate
from qiskit_aqt_provider import AQTProvider

from services import network
from services.cloud import TOKEN, Cloud, Refused, bits_of, probabilities

STATES = {"running": "ongoing", "done": "finished", "failed": "error", "too long": "error"}


def _gate(step):
    kind = {"R": RGate, "RZ": RZGate, "RXX": RXXGate}[step["operation"]]
    angles = [pi * step[name] for name in ("theta", "phi") if name in step]
    return kind(*angles).to_matrix(), step.get("qubits", [step.get("qubit")])


class AQT(Cloud):
    """The client itself refuses angles outside the ranges of the device's gates."""

    name = "aqt:lab/ibex"

    def install(self, patch, folder):
        network.through_httpx(patch, self)
        patch.setenv("AQT_ARNICA_URL", "https://aqt.invalid/api")
        patch.setattr(ArnicaConfig.__init__, "__defaults__", (Path(folder),))
        patch.setattr(AuthService, "get_access_token", lambda service: TOKEN)  # logged in

    def device(self):
        return AQTProvider().cloud().fetch_workspaces().get_by_id("lab").get_backend("ibex")

    def route(self, method, path):
        return {"submit": "submit", "result": "poll"}.get(path[2], "other")

    def answer(self, kind, method, path, query, body):
        resource = {"id": "ibex", "name": "Ibex", "type": "device"}
        match path[2:]:
            case ["workspaces"]:
                busy = {"accepting_job_submissions": True, "jobs_being_processed": True}
                return [{"id": "lab", "resources": [resource]} | busy]
            case ["resources", _]:
                date = "2030-01-01T00:00:00Z"
                return resource | {
                    "status": "online",
                    "available_qubits": 12,
                    "status_updated_at": date,
                }
            case ["submit", _, _]:
                return self._describe(self._submit(json.loads(body)["payload"]["circuits"]))
            case ["result", job_id]:
                return self._describe(self.job(job_id))
        raise Refused(404, "No such path")

    def _submit(self, given):
        if len(given) > 50:
            raise Refused(422, "A job takes 50 circuits")
        circuits = []
        for part in given:
            steps, qubits = part["quantum_circuit"][:-1], range(part["number_of_qubits"])
            circuits.append((str(steps), probabilities([*map(_gate, steps)], qubits)))
        return self.accept(circuits, given[0]["repetitions"], None)

    def _describe(self, job):
        state = {"status": STATES.get(job.state, job.state)}
        if job.state == "done":
            widths = [len(weights).bit_length() - 1 for _, weights in job.circuits]
            state["result"] = dict(enumerate(b.tolist() for b in map(bits_of, job.samples, widths)))
        state |= {"ongoing": {"finished_count": 0}, "error": {"message": "Too warm"}}.get(
            state["status"], {}
        )
        about = {"job_id": job.id, "resource_id": "ibex", "workspace_id": "lab"}
        return {"job": about, "response": state}
