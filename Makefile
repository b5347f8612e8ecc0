PYTHON ?= python3
BIN := .venv/bin
TORCH := 2.13.0

.PHONY: run test lint

run: .venv/.run
	$(BIN)/python -m o2o.run experiment=quick

test: .venv/.dev
	O2O_OFFLINE=1 $(BIN)/python -m pytest -n auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# On Linux the default torch brings gigabytes of CUDA, so without a GPU the CPU build is tried first.
.venv/.torch:
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		$(BIN)/pip install -q 'torch==$(TORCH)+cpu' \
		|| $(BIN)/pip install -q 'torch==$(TORCH)' --index-url https://download.pytorch.org/whl/cpu \
		|| echo "No CPU build of torch was found: installing the default one."; \
	fi
	touch $@

.venv/.run: pyproject.toml .venv/.torch
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml .venv/.torch
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/.run
