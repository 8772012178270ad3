PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: run test test-all test-lowest test-newest lint docs bench lock

run: .venv/ready  ## Run a shipped job into the store, and show its points
	$(BIN)/pointsmith run user_scripts/pumps
	$(BIN)/pointsmith query "SELECT entity, name, time, value, text FROM points WHERE job = 'pumps' LIMIT 20"

test: .venv/ready-dev  ## The quick tests. One whose server is missing is skipped
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-all: test  ## The slow ones too
	$(BIN)/pytest -n 2 --dist loadfile -m slow

TEST_TOOLS := cbor2 gcp-storage-emulator pytest-timeout pytest-xdist
# Between them, these use each dependency.
LOWEST_TESTS := tests/test_shipped_jobs.py tests/plugins/test_contracts.py tests/host/jobs \
	tests/host/authoring/test_plot.py tests/host/authoring/test_schema.py tests/host/reading/test_schemas.py \
	tests/plugins/json_job/mapping/test_json_path.py tests/plugins/file_job/test_remote.py \
	tests/plugins/mqtt_job/test_properties.py tests/plugins/playground/test_console_data.py \
	tests/plugins/cluster/test_guards.py tests/plugins/kafka_job/test_real_broker.py \
	tests/plugins/transforms/test_window.py tests/plugins/avro tests/plugins/sparkplug tests/plugins/webhook/test_bodies.py
LOWEST_CHOICE := (not slow or sasl) and not hdfs
# What differs between versions of Python: its syntax tree, the locked-down worker, times and TLS.
NEWEST_TESTS := tests/test_shipped_jobs.py tests/plugins/test_contracts.py tests/host/scripting tests/host/worker \
	tests/host/kit/test_http.py

test-lowest: .venv/ready-dev  ## Some tests, on the lowest versions that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable ".[all]"
	$(BIN)/uv pip install --quiet --python .venv/lowest $(TEST_TOOLS) "confluent-kafka[avro,json,schemaregistry]"
	.venv/lowest/bin/pytest -n 2 --dist loadfile -k "$(LOWEST_CHOICE)" $(LOWEST_TESTS)

test-newest: .venv/ready-dev  ## Some tests, on NEWEST_PYTHON
	$(BIN)/uv venv --quiet --clear --no-python-downloads --python $(NEWEST_PYTHON) .venv/newest
	$(BIN)/uv pip install --quiet --python .venv/newest --constraint requirements.lock --editable ".[all]" $(TEST_TOOLS)
	.venv/newest/bin/pytest -n 2 --dist loadfile -m "not slow" $(NEWEST_TESTS)

lint: .venv/ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/ready-dev  ## Rewrite the generated reference, and build the manual into site/
	$(BIN)/python tools/settings_tables.py
	$(BIN)/python tools/plugin_api.py
	$(BIN)/mkdocs build --strict

bench: .venv/ready-dev
	$(BIN)/python -m pip install --quiet --constraint requirements.lock "dlt[duckdb]"
	$(BIN)/python -m venv .venv/quix && .venv/quix/bin/pip install --quiet quixstreams
	QUIX_PYTHON=.venv/quix/bin/python $(BIN)/python -m tests.benchmarks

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
