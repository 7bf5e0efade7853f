import json
from datetime import UTC, datetime
from pathlib import Path

import jwt
import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from services import network
from services.cloud import TOKEN, Cloud, Refused, bits_of, circuit_probabilities

INSTANCE = "crn:v1:bluemix:public:quantum-computing:us-east:a/0:0::"
NATIVE = {"cx", "rz", "sx", "x", "barrier", "measure"}
STATES = {"done": "Completed", "too long": "Cancelled"}


class IBM(Cloud):
    name = "ibm_mock"
    plan = "Open"
    """That of the account's one instance. The client reads it when it connects."""

    def install(self, patch, folder):
        network.through_requests(patch, self)
        for name, value in {
            "QISKIT_IBM_TOKEN": TOKEN,
            "QISKIT_IBM_CHANNEL": "ibm_quantum_platform",
            "QISKIT_IBM_URL": "https://cloud.ibm.com",
            "QISKIT_IBM_INSTANCE": INSTANCE,
            "USAGE_DATA_OPT_OUT": "True",  # no walk of the stack for each request
        }.items():
            patch.setenv(name, value)

    def reset(self):
        super().reset()
        self.sessions, self.states_usage = [], True

    def device(self):
        return QiskitRuntimeService().backend(self.name)

    def route(self, method, path):
        if "jobs" not in path:
            return "other"
        if path[-1] == "jobs":
            return "submit" if method == "POST" else "other"
        return "result" if path[-1] == "results" else "poll" if path[-2] == "jobs" else "other"

    def answer(self, kind, method, path, query, body):
        match path[2:] if path[0] == "api" else path:
            case ["identity", "token"]:
                token = jwt.encode({"iat": 0, "exp": 2**40}, None, algorithm="none")
                return {"access_token": token, "refresh_token": token}
            case ["v3", "resources", "search"]:
                about = {"name": "mine", "tags": [], "service_plan_unique_id": "plan"}
                return {"items": [about | {"crn": INSTANCE, "doc": {"extensions": {"a": 1}}}]}
            case ["plan"]:
                pricing = {"type": "Free" if self.plan == "Open" else "Paid"}
                name = {"en": {"display_name": self.plan}}
                return {"overview_ui": name, "metadata": {"pricing": pricing}}
            case ["backends"]:
                return {"devices": [{"name": self.name}]}
            case ["backends", _, "status"]:
                return {"state": True, "status": "active", "length_queue": 0}
            case ["backends", _, what]:
                name = FakeManilaV2.props_filename
                name = FakeManilaV2.conf_filename if what == "configuration" else name
                figures = json.loads(Path(FakeManilaV2.dirname, name).read_text())
                return figures | {"backend_name": self.name}
            case ["instances", "usage"]:
                return {}
            case ["sessions"]:
                self.sessions.append(json.loads(body) | {"opened": self.clock})
                return {"id": str(len(self.sessions))}
            case ["sessions", number]:
                session = self.sessions[int(number) - 1]
                session.setdefault("elapsed_time", self.clock - session["opened"])
                return session | {"state": "closed"}
            case ["jobs"] if method == "POST":
                return {"id": self._submit(json.loads(body)).id, "backend": self.name}
            case ["jobs"]:
                jobs = [self._describe(j) for j in self.jobs.values() if j.tag == query["tags"]]
                return {"jobs": jobs, "count": len(jobs)}
            case ["jobs", job_id]:
                return self._describe(self.job(job_id))
            case ["jobs", job_id, "cancel"]:
                return self.cancel(job_id)
            case ["jobs", job_id, "metrics"]:
                return self._metrics(self.job(job_id))
            case ["jobs", job_id, "results"]:
                return self._results(job) if (job := self.job(job_id)).state == "done" else ""
        raise Refused(404, "No such path")

    def _metrics(self, job):
        usage = {"status": "complete", "qpu_charge_time_seconds": job.seconds}
        times = {"running": job.end - job.seconds, "finished": job.end}
        return {
            "usage": usage if self.states_usage else {"status": "pending"},
            "timestamps": {k: datetime.fromtimestamp(t, UTC).isoformat() for k, t in times.items()},
        }

    def _submit(self, request):
        params = request["params"]
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[params["schema_version"]]
        program, options = converter.decoder(converter.model.model_validate(params))
        circuits, items = [], []
        for item in program.items:
            if set(item.circuit.count_ops()) - NATIVE:
                raise Refused(400, "The circuit is not in the device's gates")
            more = {}
            if hasattr(item, "samplex"):
                item.samplex.finalize()
                more = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, self.rng)
            values = more.pop("parameter_values") if more else item.circuit_arguments
            for row in np.reshape(values, (int(np.prod(item.shape)), -1)):
                bound = item.circuit.assign_parameters(row)
                circuits.append((str(row.round(6)), circuit_probabilities(bound)))
            items.append((item.shape, item.circuit.num_clbits, more))
        if len(circuits) * program.shots > 10**7:
            raise Refused(400, "A job takes 10 million executions")
        about = {"items": items, "request": request, "options": options}
        tag = request.get("tags", [None])[-1]
        return self.accept(circuits, program.shots, tag, limit=request.get("cost"), about=about)

    def _describe(self, job):
        state = {"status": STATES.get(job.state, job.state.capitalize())}
        if job.state in ("failed", "too long"):
            code, reason = (1305, "RAN TOO LONG") if job.state == "too long" else (9999, "Too warm")
            state |= {"reason": reason, "reason_code": code}
        return {"id": job.id, "state": state, "program": {"id": "executor"}, "backend": self.name}

    def _results(self, job):
        samples, data = iter(job.samples), []
        for shape, n_bits, more in job.about["items"]:
            bits = [bits_of(next(samples), n_bits) for _ in np.ndindex(shape)]
            arrays = more | {"meas": np.reshape(bits, (*shape, job.shots, n_bits)).astype(bool)}
            results = {
                name: CompressedTensorModel.from_numpy(array).model_dump(mode="json")
                for name, array in arrays.items()
            }
            data.append({"results": results, "metadata": {}})
        program = job.about["request"]["params"]["quantum_program"]
        kept = {name: program[name] for name in ("passthrough_data", "semantic_role")}
        return {"schema_version": "v2.0", "data": data, "metadata": {"chunk_timing": []}} | kept
