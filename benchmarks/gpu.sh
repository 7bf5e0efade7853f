#!/bin/sh
# Installs what the GPU needs, and runs all of its tests and benchmarks on the card.
set -eu
cd "$(dirname "$0")/.."
nvidia-smi --list-gpus
make .venv/installed-test
.venv/bin/uv pip install --quiet --python .venv/bin/python --editable ".[bench,gpu]" "jax[cuda12]"
# Without this check the tests would fall back to their stand-in for the card, and pass.
.venv/bin/python -c "from qkern.simulation.cuda import runtime; runtime.cupy().show_config()"
.venv/bin/pytest -q tests/simulation/cuda
.venv/bin/python -m benchmarks gpu
