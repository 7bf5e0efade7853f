"""Running circuits through Qiskit. Nothing else in qkern imports Qiskit's runtime.

`QiskitBackend` (backend) makes a `DeviceJob` (job) for each call, which takes these steps:

1. It finds the device's `Provider`, and the device's identity in a store (connection).
2. It compiles each request to an `Experiment` (experiments), and asks the `Store` which of its
   circuits are missing (circuit_sets).
3. It cuts those into jobs (sizing), which the `Budget` allows or refuses (budget).
4. It sends the jobs (dispatch), and stores their results and their bills (tracking).
5. It reads all values from the store (reading).
"""
