PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint constraints.txt

.PHONY: run test test-slow lint bench install

run: .venv/.run
	$(BIN)/inferdeck serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal -m 'not (slow or download)' $(ARGS)

test-slow: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal -m 'slow or download' $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .mypy_cache/root && ln -sfn ../.. .mypy_cache/root/inferdeck
	$(BIN)/mypy
	PYTHONPATH=.mypy_cache/root $(BIN)/lint-imports --no-logo

bench: .venv/.dev
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.dashboard
	$(BIN)/python -m benchmarks.history
	$(BIN)/python -m benchmarks.decode
	$(BIN)/python -m benchmarks.workers
	$(BIN)/python -m benchmarks.load_client
	$(BIN)/python -m benchmarks.ray_rounds
	$(BIN)/python -m benchmarks.tune_simulation
	$(BIN)/python -m benchmarks.tune_grid

install: .venv/.dev

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Inferdeck needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Inferdeck into .venv"
	$(PIP) --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Inferdeck with torch and the test tools into .venv"
	$(PIP) --editable '.[dev,live,ray]'
	@touch .venv/.run $@
