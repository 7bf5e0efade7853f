import json
import re
from urllib.parse import unquote

from braket.circuits import gates
from braket.device_schema.ionq import IonqDeviceCapabilities
from braket.device_schema.iqm import IqmDeviceCapabilities
from qiskit_braket_provider import BraketAwsBackend

from services import network
from services.cloud import TOKEN, Cloud, Refused, bits_of, probabilities

GATES = {name.lower(): kind for name, kind in vars(gates).items() if isinstance(kind, type)}
STATES = {"done": "COMPLETED", "too long": "FAILED"}
PROGRAM, PROGRAM_SET = "braket.ir.openqasm.program", "braket.ir.openqasm.program_set"


def _header(name):
    return {"braketSchemaHeader": {"name": f"braket.task_result.{name}", "version": "1"}}


def _read(source):
    """The measured qubits of a program, and its outcomes' probabilities."""
    steps, measured = [], []
    for line in source.splitlines():
        qubits = [int(qubit) for qubit in re.findall(r"(?:q\[|\$)(\d+)", line)]
        if "measure" in line:
            measured += qubits
        elif qubits:
            name, angles = re.match(r"(\w+)(?:\((.*)\))?", line).groups()
            gate = GATES[name](*map(float, angles.split(",") if angles else ()))
            steps.append((gate.to_matrix(), qubits[::-1]))
    return measured, probabilities(steps, measured)


class Braket(Cloud):
    """A superconducting device that takes program sets."""

    name = "arn:aws:braket:eu-north-1::device/qpu/iqm/Mock"
    capabilities, native, has_sets = IqmDeviceCapabilities, ["prx", "cz"], True
    device_cost = {"price": 0.00145, "unit": "shot"}

    def install(self, patch, folder):
        network.through_botocore(patch, self)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "nobody",
            "AWS_SECRET_ACCESS_KEY": TOKEN,
            "AWS_DEFAULT_REGION": "eu-north-1",
            "AWS_CONFIG_FILE": f"{folder}/none",
            "AWS_SHARED_CREDENTIALS_FILE": f"{folder}/none",
            "AWS_MAX_ATTEMPTS": "1",  # or else boto3 would hide most faults
            "AMZN_BRAKET_OUT_S3_BUCKET": "results",
        }.items():
            patch.setenv(name, value)

    def device(self):
        return BraketAwsBackend(self.name)

    @property
    def billed_money(self):
        n_tasks = sum(bool(job.seconds) for job in self.jobs.values())
        return 0.30 * n_tasks + self.device_cost["price"] * self.billed_executions

    def route(self, method, path):
        if path[0] == "quantum-task":
            return {"POST": "submit", "GET": "poll"}.get(method, "other")
        return "result" if path[-1] == "results.json" else "other"

    def answer(self, kind, method, path, query, body):
        job_id = unquote(path[-2 if kind == "result" else min(1, len(path) - 1)]).split("/")[-1]
        match path:
            case ["device", _]:
                return self._describe_device()
            case ["quantum-task"]:
                return self._describe(self._submit(json.loads(body)))
            case ["quantum-task", _]:
                return self._describe(self.job(job_id))
            case ["quantum-task", _, "cancel"]:
                return self.cancel(job_id) or {"cancellationStatus": "CANCELLING"}
            case ["quantum-tasks"]:
                return {"quantumTasks": [*map(self._describe, self.jobs.values())]}
        return self._results(self.job(job_id))

    def _describe_device(self):
        operations = [*"xyzhstv", "si", "ti", "vi", "rx", "ry", "rz", "cnot", "swap", *self.native]
        action = {PROGRAM: {"supportedOperations": operations, "supportedResultTypes": []}}
        if self.has_sets:
            action[PROGRAM_SET] = {"maximumExecutables": 100, "maximumTotalShots": 200_000}
        graph = {str(q): [str(r) for r in (q - 1, q + 1) if 1 <= r <= 6] for q in range(1, 7)}
        connectivity = {"fullyConnected": not self.has_sets, "connectivityGraph": graph}
        service = {"executionWindows": [], "shotsRange": [1, 5000], "deviceCost": self.device_cost}
        capabilities = self.capabilities(
            service=service,
            action={n: more | {"actionType": n, "version": ["1"]} for n, more in action.items()},
            paradigm={"qubitCount": 6, "nativeGateSet": self.native, "connectivity": connectivity},
            deviceParameters={},
        )
        about = {"deviceName": "Mock", "deviceType": "QPU", "deviceStatus": "ONLINE"}
        return about | {"deviceCapabilities": capabilities.json()}

    def _submit(self, request):
        action = json.loads(request["action"])
        programs = action.get("programs", [action])
        shots = request["shots"] // len(programs)
        if len(programs) > 100 or shots > 5000 or request["shots"] > 200_000:
            raise Refused(400, "The task is over the device's limits")
        read = [_read(program["source"]) for program in programs]
        circuits = [(p["source"], weights) for p, (_, weights) in zip(programs, read, strict=True)]
        about = {"action": action, "measured": [measured for measured, _ in read]}
        return self.accept(circuits, shots, request.get("tags", {}).get("qkern"), about=about)

    def _describe(self, job):
        return {
            "quantumTaskArn": f"arn:aws:braket:eu-north-1:0:quantum-task/{job.id}",
            "status": STATES.get(job.state, job.state.upper()),
            "failureReason": "Too warm",
            "outputS3Bucket": "results",
            "outputS3Directory": job.id,
            "actionMetadata": {"actionType": job.about["action"]["braketSchemaHeader"]["name"]},
            "queueInfo": {"queue": "QUANTUM_TASKS_QUEUE", "queuePriority": "Normal"},
            "tags": {"qkern": job.tag or ""},
        }

    def _results(self, job):
        """A program set that fails has measured the first half of its circuits."""
        action, about = job.about["action"], {"id": job.id, "deviceId": self.name}
        shots = [
            {"measurements": bits_of(samples, len(qubits)).tolist(), "measuredQubits": qubits}
            for samples, qubits in zip(job.samples, job.about["measured"], strict=True)
        ]
        if "programs" not in action:
            more = {"additionalMetadata": {"action": action}}
            about = {"taskMetadata": about | {"shots": job.shots}}
            return _header("gate_model_task_result") | shots[0] | about | more
        n_good = len(shots) if job.state == "done" else len(shots) // 2
        why = {"failureReason": "Too warm", "retryable": True, "category": "DEVICE"}
        failure = _header("program_set_executable_failure") | {"failureMetadata": why}
        each = [_header("program_set_executable_result") | good for good in shots[:n_good]]
        each += [failure] * (len(shots) - n_good)
        results = [
            {"executableResults": [one | {"inputsIndex": 0}], "source": p, "additionalMetadata": {}}
            for one, p in zip(each, action["programs"], strict=True)
        ]
        about |= {
            "requestedShots": job.executions,
            "successfulShots": n_good * job.shots,
            "programMetadata": [{"executables": [{}]}] * len(shots),
            "totalFailedExecutables": len(shots) - n_good,
        }
        return _header("program_set_task_result") | {
            "programResults": results,
            "taskMetadata": about,
        }


class BraketIons(Braket):
    """A device of trapped ions that takes one circuit a task."""

    name = "arn:aws:braket:eu-north-1::device/qpu/ionq/Mock"
    capabilities, native, has_sets = IonqDeviceCapabilities, ["gpi", "gpi2", "ms"], False
    device_cost = {"price": 0.08, "unit": "shot"}
