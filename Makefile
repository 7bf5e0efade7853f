PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# uv installs no bytecode, and without it every process would start seconds late.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test mypy pytest test-oldest bench

demo: $(VENV)/installed
	$(BIN)/qkern compare havlicek

test: $(VENV)/installed-test-providers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(MAKE) --no-print-directory -j 2 mypy pytest

mypy: $(VENV)/installed-test-providers
	$(BIN)/mypy

pytest: $(VENV)/installed-test-providers
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

# The README's commands, and the parts that lean most on other libraries.
SHORT_SUITE := tests/test_readme.py README.md tests/tables tests/persistence/test_format_1.py \
	tests/persistence/test_format_2.py tests/kernels/test_in_scikit_learn.py \
	tests/models/test_classical.py tests/cli/test_paths.py
OLDEST := .venv-oldest
IN_OLDEST := $(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python

# Tests a built wheel, with the lowest versions that pyproject.toml allows. PYTHON must be 3.11.
# The oldest matplotlib calls names that pyparsing 3.3 deprecates, and the oldest SymPy one that
# mpmath 1.4 does.
test-oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv
	$(OLDEST)/bin/uv build --quiet --wheel --python $(OLDEST)/bin/python --out-dir $(OLDEST)/dist
	$(IN_OLDEST) --resolution lowest-direct --requirement pyproject.toml --extra qiskit
	$(IN_OLDEST) $(OLDEST)/dist/*.whl 'pyparsing<3.3' 'mpmath<1.4' \
		hypothesis openpyxl pytest pytest-xdist sybil
	$(OLDEST)/bin/pytest -q -n 2 --dist loadfile $(SHORT_SUITE)

# These two variables hold OpenBLAS to an older processor, which would slow the peers most.
bench: $(VENV)/installed-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[$*]"
	touch $@
