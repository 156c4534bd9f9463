# R beside Python: the conda-forge environment of environment.yml, and what runs in it.

RENV := $(CURDIR)/.renv
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
# What activating the environment would set. R must stay on one thread.
IN_RENV := PATH="$(RENV)/bin:$$PATH" R_HOME="$(RENV)/lib/R" RETICULATE_PYTHON="$(RENV)/bin/python" \
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
NO_CONDA := it needs R, which make builds with micromamba, mamba or conda. Install one of them and run make again: \
	https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html

.PHONY: test-r check-r live-r docs-r validate

.renv/.created: environment.yml
	$(if $(CONDA),,$(error Cannot go on: $(NO_CONDA)))
	rm -rf .renv
	"$(CONDA)" env create --yes --quiet --prefix "$(RENV)" --file environment.yml
	@# reticulate activates the environment twice whenever R starts Python, and this script spends seconds looking for Java.
	rm -f .renv/etc/conda/activate.d/activate-r-base.sh
	touch $@

.renv/.installed: .renv/.created pyproject.toml
	$(IN_RENV) python -m pip install --quiet --editable . hatchling hypothesis pytest "pandas>=3" pyarrow
	touch $@

# The causal forest that `make accuracy` compares with. The tests do not need it.
.renv/.peers: .renv/.created
	"$(CONDA)" install --yes --quiet --prefix "$(RENV)" --override-channels --channel conda-forge r-grf
	touch $@

ifneq ($(CONDA)$(wildcard .renv/.created),)
test-r: .renv/.installed
	$(MAKE) --jobs=2 check-r live-r
else
test-r:
	@echo "Skipped the R package and every test against live R (pytest -m live_r): $(NO_CONDA)"
	@test "$(CI)" != true
endif

check-r: .renv/.installed
	$(IN_RENV) ACE_REQUIRE_R=1 Rscript r_package/tools/check.R

live-r: .renv/.installed
	$(IN_RENV) ACE_REQUIRE_R=1 python -m pytest -q -rs -m live_r tests/validation
	$(IN_RENV) Rscript validation/lint.R
	$(IN_RENV) Rscript r_package/tools/manual.R

# R's settings from Python's, then the help pages. It needs an Rscript that has roxygen2.
docs-r: .venv/.runtime
	.venv/bin/python r_package/tools/settings.py
	Rscript -e 'roxygen2::roxygenise("r_package")'

# Only `make validate` needs these packages, so the tests do not wait for them.
.renv/.oracles: .renv/.installed validation/oracles.txt
	"$(CONDA)" install --yes --quiet --prefix "$(RENV)" --override-channels --channel conda-forge \
		--file validation/oracles.txt
	touch $@

validate: .renv/.oracles
	$(IN_RENV) python -m validation run
