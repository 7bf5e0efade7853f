"""A provider that qkern has never heard of."""

import time

import numpy as np
from qiskit.providers import BackendV2, JobStatus, JobV1, Options
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.result import Result

from services.cloud import Cloud, Lost, Refused, circuit_probabilities

STATES = {"failed": "ERROR", "too long": "ERROR"}


class Other(Cloud):
    """Its `memory` holds binary strings, as that of IQM's client does."""

    name = "other"
    change = staticmethod(lambda results: None)
    """Alters a job's results before they are returned."""

    def install(self, patch, folder):
        pass

    def device(self):
        return OtherBackend(self)

    def call(self, kind, work):
        try:
            self.before(kind)
            answer = work()
            self.after(kind)
        except Lost:
            raise ConnectionError("no route") from None
        except Refused as refusal:
            (error := RuntimeError(refusal.message)).status_code = refusal.status
            raise error from None
        return answer


class OtherBackend(BackendV2):
    target, max_circuits, max_shots = None, 30, 3000

    def __init__(self, cloud):
        super().__init__(name=cloud.name)
        line = [[qubit, qubit + 1] for qubit in range(4)]
        self.cloud = cloud
        self.target = GenericBackendV2(5, coupling_map=line, noise_info=False, seed=0).target

    @classmethod
    def _default_options(cls):
        return Options()

    def run(self, circuits, shots, **options):
        assert len(circuits) <= self.max_circuits
        assert shots <= self.max_shots
        given = [(str([s.params for s in c.data]), circuit_probabilities(c)) for c in circuits]
        names = [circuit.name for circuit in circuits]
        return OtherJob(
            self,
            self.cloud.call(
                "submit", lambda: self.cloud.accept(given, shots, None, about={"names": names})
            ).id,
        )

    def retrieve_job(self, job_id):
        return OtherJob(self, self.cloud.call("poll", lambda: self.cloud.job(job_id)).id)


class OtherJob(JobV1):
    submit = None

    def status(self):
        cloud = self.backend().cloud
        state = cloud.call("poll", lambda: cloud.job(self.job_id()).state)
        return JobStatus[STATES.get(state, state.upper())]

    def cancel(self):
        cloud = self.backend().cloud
        cloud.call("other", lambda: cloud.cancel(self.job_id()))

    def result(self):
        while not self.in_final_state():
            time.sleep(1)
        cloud = self.backend().cloud
        if (job := cloud.call("result", lambda: cloud.job(self.job_id()))).state != "done":
            raise RuntimeError("Too warm")
        results = []
        parts = zip(job.samples, job.circuits, job.about["names"], strict=True)
        for samples, (_, weights), name in parts:
            memory = [f"{sample:0{len(weights).bit_length() - 1}b}" for sample in samples]
            counts = dict(
                zip(*(a.tolist() for a in np.unique(memory, return_counts=True)), strict=True)
            )
            data = {"counts": counts, "memory": memory}
            results.append(
                {"shots": job.shots, "success": True, "data": data, "header": {"name": name}}
            )
        cloud.change(results)
        return Result.from_dict({"results": results, "success": True})
