PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-python lint regress baseline accuracy bench

demo: .venv/.runtime
	$(BIN)/ace demo

test: test-python test-r

test-python: .venv/.development
	$(BIN)/python -m pytest -q -rs -n auto -m "not live_r"

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# At this level, even a processor that changed every decision would fail the check less than once in 2,000.
REGRESS = $(BIN)/ace regress benchmarks/baseline.json --level 0.999

regress: .venv/.runtime
	$(REGRESS)

# Records the baseline again, then checks it under BLAS kernels that round differently.
baseline: .venv/.runtime
	$(BIN)/ace baseline benchmarks/baseline.json --overwrite
	OPENBLAS_CORETYPE=Nehalem $(REGRESS)

accuracy: .venv/.runtime
	$(BIN)/python -m benchmarks accuracy $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.runtime

include r.mk
