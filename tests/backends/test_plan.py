import numpy as np

from qkern import FidelityKernel, Noise, ProjectedKernel, Simulator, ZZFeatureMap
from qkern.backends.plan import Plan
from qkern.backends.scores import Readout
from qkern.circuits.scheduling import schedule

X = np.random.default_rng(0).uniform(0, 6, (10, 3))


def test_totals_add_and_sizes_take_the_largest():
    first = Plan("mps", "narrow", 8, 10, 4, circuits=5, shots=50, jobs=1, memory_bytes=700)
    second = Plan("device", "", 2, 30, 1, 2, 20, 2, 100, device_seconds=1.5)
    assert first + second == Plan("mps + device", "narrow", 8, 30, 4, 7, 70, 3, 700, 1.5)
    assert sum([first, second, second]) == first + second * 2 == first + 2 * second
    assert (first * 3).device_seconds is None


def test_text_gives_every_figure():
    text = str(Plan("device", "fake", 2, 30, 8, 1200, 4_915_200, 1, 2_000_000, 7200.0))
    assert " ".join(text.split()) == (
        "method device (fake) qubits 2 depth 30 two-qubit gates 8 circuits 1,200 shots 4,915,200 "
        "jobs 1 memory 2 MB device time about 2.0 hours"
    )


def test_a_long_layout_is_shortened():
    assert "layout           9, 4, 5\n" in str(Plan("device", layout=(9, 4, 5)))
    assert "0, 1, 2, 3, 4, 5, 6, 7, ..., 58, 59\n" in str(Plan("device", layout=tuple(range(60))))


def test_depth_and_gates_are_qiskits_once_scheduled():
    circuit = schedule(ZZFeatureMap()(X))
    plan, exported = FidelityKernel().plan(X), circuit.to_qiskit(0)
    assert (plan.depth, plan.two_qubit_gates) == (exported.depth(), exported.count_ops()["cx"])
    assert (plan.qubits, plan.circuits, plan.shots) == (3, 10, 0)
    chain = FidelityKernel(ZZFeatureMap(reps=1, entanglement="linear"))
    assert chain.plan(np.ones((2, 40))).depth == 8  # H, RZ, the even pairs and the odd pairs


def test_counts_under_shots_and_mitigation():
    def counts(plan):
        return plan.circuits, plan.shots, plan.two_qubit_gates

    sampled = Simulator(shots=100)
    assert counts(FidelityKernel(backend=sampled).plan(X)) == (55, 5500, 24)
    assert counts(ProjectedKernel(backend=sampled).plan(X)) == (30, 3000, 12)
    noisy = Simulator(shots=100, noise=Noise(0.01), mitigation=("zne", "depolarizing"))
    assert counts(FidelityKernel(backend=noisy).plan(X)) == (3 * (55 + 1), 16800, 120)
    assert FidelityKernel(backend=noisy).plan(X[:4], X[4:]).circuits == 3 * (24 + 10 + 1)
    assert (
        noisy.expectations(ZZFeatureMap().checked_encode, X, Readout((0,))).plan().circuits
        == 3 * 2 * 10
    )


def test_a_sum_keeps_each_reason_whole_and_gives_it_once():
    narrow = Plan("statevector", "a state takes 1 kB; it runs on the GPU")
    wide = Plan("statevector", "a state takes 1 MB; it runs on the GPU")
    total = (narrow + wide) * 2 + Plan("") + (wide + Plan("mps", narrow.reason))
    assert total.reason == f"{narrow.reason}; {wide.reason}"
    assert total.method == "statevector + mps"
