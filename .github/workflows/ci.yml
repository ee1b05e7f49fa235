name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  UV_TORCH_BACKEND: cpu # torch's CPU wheel, which is gigabytes smaller
  UV_COMPILE_BYTECODE: 1

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Install torch, and Triton for the kernels' interpreter
        run: |
          pip install uv
          python -m venv .venv
          uv pip install --python .venv/bin/python torch torchvision triton
      - run: .ci/run

  quick-tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, torch: torch }
          - { os: windows-latest, torch: torch }
          - { os: ubuntu-latest, torch: torch==2.11.0 } # the oldest supported
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      PYTHONUTF8: 1 # the tests read reports without naming an encoding
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install uv
      - run: uv pip install --system -e ".[dev]" "${{ matrix.torch }}"
      - run: pytest -n auto tests/pooling tests/models tests/config tests/timing tests/gates tests/cli/test_commands.py

  speed:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      # The merge commit and its first parent: they differ by this pull request alone.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Install the pull request
        run: pip install uv && uv pip install --system .
      - name: Install its base, over the same torch
        run: |
          git worktree add "$RUNNER_TEMP/base" HEAD^1
          python -m venv --system-site-packages "$RUNNER_TEMP/base/.venv"
          "$RUNNER_TEMP/base/.venv/bin/python" -m pip install "$RUNNER_TEMP/base"
      - name: Time the kernels against their base
        run: poolbench profile --against "$RUNNER_TEMP/base/.venv/bin/python"
      - name: Time every pool and its network against their base
        if: ${{ !cancelled() }}
        run: poolbench profile field --against "$RUNNER_TEMP/base/.venv/bin/python"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: speed-gate
          path: results/*-gate

  action:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./
        with:
          plugin: docs/examples/mypool.py
          args: --shape 16x16x32x32 --kernel 2
          artifact: example-gate
