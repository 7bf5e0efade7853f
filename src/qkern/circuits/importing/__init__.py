"""Reading circuits from Qiskit, PennyLane and OpenQASM."""
