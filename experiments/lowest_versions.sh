#!/usr/bin/env bash
# Install the lowest version of every dependency that pyproject.toml allows, and check that o2o works on them.
#
#     bash experiments/lowest_versions.sh [VENV]
#
# A VENV that exists is reused, which saves downloading torch again. With O2O_TEST_DATA, the physics tests also
# replay real D4RL rows.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
venv=$(realpath "${1:-$scratch/venv}")
bin=$venv/bin
unset PYTHONPATH

[ -x "$bin/python" ] || "${PYTHON:-python3.11}" -m venv "$venv" # the lowest Python too
"$bin/pip" install -q uv
"$bin/uv" pip compile -q --python "$bin/python" --resolution lowest-direct pyproject.toml -o "$scratch/lowest.txt"
"$bin/uv" pip install -q --python "$bin/python" --reinstall-package o2o -r "$scratch/lowest.txt" . pytest hypothesis

export O2O_OFFLINE=1 O2O_CACHE=$scratch/cache
"$bin/python" -m pytest -q -p no:cacheprovider tests/envs/test_d4rl.py tests/envs/test_antmaze.py

cd "$scratch"
"$bin/o2o" --help | grep doctor
"$bin/o2o" report --help | grep Usage
"$bin/python" -m o2o.run -m algo=drb_tdc,pex env=halfcheetah-medium,hopper-medium data=replica data.rows=2000 \
    offline.steps=50 online.steps=50 online.warmup=10 eval.episodes=1 wandb.mode=offline
test "$(grep -l '"finished"' runs/*/result.json | wc -l)" -eq 4
"$bin/o2o" report runs >/dev/null
test -s report/index.html
time "$bin/o2o" doctor
echo "o2o works on the lowest versions."
