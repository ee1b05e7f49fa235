#!/usr/bin/env bash
# The GPU tests, the GPU profile and a short comparison, each under a time limit: 570 s in all.
# Usage: scripts/check_gpu.sh [OUT]    PYTHON names an interpreter with poolbench[dev] installed.
set -uo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$repository/.venv/bin/python}
out=${1:-results/gpu}

# Without this, every GPU test would skip, and pass.
"$python" -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch finds no GPU.")' || exit 2
mkdir -p "$out"
status=0

# A step that fails does not stop the next, so that one visit to a GPU tells all that it can.
step() {
    timeout "$2" "$python" -m "${@:3}" 2>&1 | tee "$out/$1.log" || { echo "$1 failed" >&2; status=1; }
}

step tests 330 pytest "$repository/tests" -m gpu -n auto --maxprocesses 8
step profile 140 poolbench profile --device cuda --out "$out/profile"
step compare 100 poolbench compare --device cuda --seeds 3 --epochs 4 --out "$out/compare"
exit $status
