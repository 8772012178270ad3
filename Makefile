PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-all lint bench lock

run: .venv/ready  ## Run a shipped job into the store, and show its points
	$(BIN)/pointsmith run user_scripts/pumps
	$(BIN)/pointsmith query "SELECT entity, name, time, value, text FROM points WHERE job = 'pumps' LIMIT 20"

test: .venv/ready-dev  ## The quick tests. One whose server is missing is skipped
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-all: test  ## The slow ones too
	$(BIN)/pytest -n 2 --dist loadfile -m slow

lint: .venv/ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready-dev
	$(BIN)/python -m pip install --quiet --constraint requirements.lock "dlt[duckdb]"
	$(BIN)/python -m tests.benchmarks

lock: .venv/ready-dev  ## Pin every dependency, with no registry's address
	$(BIN)/uv pip compile --quiet --universal --all-extras --no-header --no-annotate --python-version 3.11 pyproject.toml -o requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Pointsmith needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/ready: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable .
	$(BIN)/python -m compileall -q host plugins
	@touch $@

.venv/ready-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable ".[all,dev]"
	$(BIN)/python -m compileall -q host plugins
	@touch $@ .venv/ready
