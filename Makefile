PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := 2.13.0

PYTEST := O2O_OFFLINE=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: run test test-slow test-all lint

run: $(VENV)/.run
	$(BIN)/python -m o2o.run experiment=first
	$(BIN)/o2o report runs/first --out runs/first-report
	@echo "The learning curve:" runs/first-report/*/both-phases.png

test: $(VENV)/.dev
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow

test-all: $(VENV)/.dev
	$(PYTEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tested torch is installed with or without a GPU, since the engine makes a few private calls into it.
# On Linux the default torch brings gigabytes of CUDA, so without a GPU the CPU build is tried first.
$(VENV)/.torch:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' \
		|| { echo "o2o needs Python 3.11 to 3.13: name one, as in make run PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		$(BIN)/pip install -q 'torch==$(TORCH)+cpu' 2>/dev/null \
		|| { $(BIN)/pip install -q uv \
			&& $(BIN)/uv pip install -q --python $(BIN)/python --torch-backend cpu 'torch==$(TORCH)'; } \
		|| echo "No CPU build of torch was found: installing the default one."; \
	fi
	$(BIN)/pip install -q 'torch==$(TORCH)'
	touch $@

$(VENV)/.run: pyproject.toml $(VENV)/.torch
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.torch
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ $(VENV)/.run
