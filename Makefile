PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
unexport PYTHONDONTWRITEBYTECODE # The tests start Oarlock thousands of times.

.PHONY: demo test test-all lint docs bench

demo: .venv/.demo
	$(BIN)/oarlock submit -f examples/xgboost/job.yaml --on local --replace --follow

test: .venv/.dev
	$(BIN)/pytest -m "not slow" --numprocesses 4

# Most of a quick test's time is spent waiting, but the slow ones need the cores.
test-all: test .venv/.frameworks .venv-paddle2/.installed
	$(BIN)/pytest -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/python -m tests.generated_docs

bench: .venv/.benchmarks
	$(BIN)/python benchmarks/noop.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@

.venv/.demo .venv/.frameworks .venv/.benchmarks: .venv/.%: requirements/%.txt .venv/.installed
	$(BIN)/pip install --quiet --requirement $<
	@touch $@

.venv-paddle2/.installed: requirements/paddle2.txt
	$(PYTHON) -m venv .venv-paddle2
	.venv-paddle2/bin/pip install --quiet --requirement $<
	@touch $@
