PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs pictures test test-python test-long test-oldest lint regress mutations baseline accuracy bench

demo: .venv/.runtime
	$(BIN)/ace demo

test: test-python test-r

test-python: .venv/.development
	$(BIN)/python -m pytest -q -rs -n auto -m "not live_r and not slow"

# The tests that run many studies. Then those that Hypothesis drives, for far longer and from new random numbers.
test-long: .venv/.development
	$(BIN)/python -m pytest -q -n auto -m slow
	ACE_HYPOTHESIS=long $(BIN)/python -m pytest -q -n auto -m "not live_r" tests/gp tests/tables tests/study/test_state_machine.py

# The Python tests on the lowest version of each dependency that pyproject.toml allows.
test-oldest:
	rm -rf .oldenv
	$(PYTHON) -m venv .oldenv
	.oldenv/bin/python -m pip install --quiet --editable . $$($(PYTHON) -c '$(LOWEST)')
	.oldenv/bin/python -m pytest -q -n auto -m "not live_r and not slow"

LOWEST = import tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; e = p["optional-dependencies"]; \
	print(*(name.replace(">=", "==") for name in p["dependencies"] + e["dask"] + e["test"]))

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site, in build/site. The examples are not run here, since the tests run them.
docs: .venv/.development
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs build/site

pictures: .venv/.runtime
	$(BIN)/python -m benchmarks.pictures

REGRESS = $(BIN)/ace regress benchmarks/baseline.json --exact

regress: .venv/.runtime
	$(REGRESS)

# Plants bugs one at a time, to see that `regress` and `validate` catch them. ONLY takes names, or --check validate.
mutations: .renv/.installed
	$(IN_RENV) python -m benchmarks.mutations $(ONLY)

# Records the baseline again, then checks it under BLAS kernels that round differently.
baseline: .venv/.runtime
	$(BIN)/ace baseline benchmarks/baseline.json --overwrite
	for kernel in Nehalem Sandybridge Haswell; do OPENBLAS_CORETYPE=$$kernel $(REGRESS) || exit 1; done

accuracy: .benchenv/.installed .renv/.peers
	.benchenv/bin/python -m benchmarks accuracy $(ONLY)

# The peers are installed in an environment of their own.
bench: .benchenv/.installed .renv/.installed
	.benchenv/bin/python -m benchmarks speed $(ONLY)

.benchenv/.installed: pyproject.toml
	$(PYTHON) -m venv .benchenv
	.benchenv/bin/python -m pip install --quiet --editable ".[bench]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.runtime

include r.mk
