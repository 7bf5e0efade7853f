name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule: # a new release of a library can break qkern with no change here
    - cron: "0 5 * * 1"

permissions:
  contents: read

jobs:
  oldest-and-newest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: bash .ci/run

  systems:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu-latest, python: "3.12" }
          - { system: ubuntu-latest, python: "3.13" }
          - { system: macos-latest, python: "3.14" }
          - { system: windows-latest, python: "3.14" }
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # Windows has no make. uv applies the overrides that the providers' clients need.
      - run: python -m pip install uv
      - run: uv pip install --system --editable ".[test-providers]"
      - run: python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder
