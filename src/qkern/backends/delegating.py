"""A backend that checks its parameters, and hands each job to a worker made from them."""

from abc import abstractmethod
from typing import Protocol

from qkern._utils.rows import Array
from qkern.backends.base import Backend, Encode, Estimate, Pairing, Readout
from qkern.backends.plan import Plan
from qkern.backends.scores import check_readout
from qkern.circuits.circuit import Circuit


class Worker(Protocol):
    def pairing(self, encode: Encode, X: Array, Y: Array | None) -> Pairing: ...
    def bloch_vectors(self, encode: Encode, X: Array) -> Estimate: ...
    def plan_bloch_vectors(self, encode: Encode, X: Array) -> Plan: ...
    def measure(self, circuit: Circuit, readout: Readout, draw: int) -> Estimate: ...
    def plan_measure(self, circuit: Circuit, readout: Readout) -> Plan: ...


class DelegatingBackend(Backend):
    @abstractmethod
    def _worker(self) -> Worker: ...

    def pairing(self, encode: Encode, X: Array, Y: Array | None) -> Pairing:
        return self._worker().pairing(encode, X, Y)

    def bloch_vectors(self, encode: Encode, X: Array) -> Estimate:
        return self._worker().bloch_vectors(encode, X)

    def plan_bloch_vectors(self, encode: Encode, X: Array) -> Plan:
        return self._worker().plan_bloch_vectors(encode, X)

    def measure(self, circuit: Circuit, readout: Readout, draw: int = 0) -> Estimate:
        check_readout(readout, circuit.n_qubits)
        return self._worker().measure(circuit, readout, draw)

    def plan_measure(self, circuit: Circuit, readout: Readout) -> Plan:
        check_readout(readout, circuit.n_qubits)
        return self._worker().plan_measure(circuit, readout)
