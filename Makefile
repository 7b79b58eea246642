PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Any torch from 2.6 works. This is the one that the figures in docs/ were measured with.
TORCH ?= torch==2.13.0

export WANDB_ERROR_REPORTING ?= false

.PHONY: run test test-all lint bench docs

run: $(VENV)/.installed
	$(BIN)/python -m launcher +experiment=hypergrid $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 -m "not extended" $(ARGS)

test-all: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed .venv-gfnx/.installed
	$(BIN)/python benchmarks/engine_speed.py
	$(BIN)/python benchmarks/ppo_speed.py

docs: $(VENV)/.installed
	$(BIN)/python -m launcher.config.reference > docs/config.md

$(BIN)/python:
	@$(PYTHON) -c 'import sys; v = sys.version_info[:2]; (3, 10) <= v <= (3, 12) or sys.exit("gfn-launcher needs Python 3.10, 3.11 or 3.12, but $(PYTHON) is %d.%d. Name another: make PYTHON=python3.12" % v)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@

# JAX needs another numpy than torchgfn allows.
.venv-gfnx/.installed: | $(BIN)/python
	$(BIN)/python -m venv .venv-gfnx
	.venv-gfnx/bin/python -m pip install --quiet gfnx==0.0.1 optax
	@touch $@
