#!/bin/sh
# Runs the GPU's tests and benchmarks on the card. It installs nothing: docs/gpu.md lists what
# $PYTHON needs. Arguments, such as --write, go to the benchmarks.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH="$PWD/src${PYTHONPATH:+:$PYTHONPATH}"
nvidia-smi --list-gpus
QKERN_REQUIRE_GPU=1 "$python" -m pytest -q tests/simulation/cuda
"$python" -m benchmarks gpu "$@"
