# .python-version stays at 3.14 until croniter-rs, a peer in `make bench`, has a build for 3.15.
PREFERRED := python$(shell cat .python-version) python3.15
PYTHON ?= $(firstword $(foreach p,$(PREFERRED),$(shell $(p) -c '' 2>/dev/null && echo $(p))) python3)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test integration soak stress lint bench screenshots

demo: $(VENV)/has-pysched
	$(BIN)/pysched demo

test: $(VENV)/has-test
	$(BIN)/pytest -n auto

integration: $(VENV)/has-test
	$(BIN)/pytest $(or $(ONLY:%=tests/integration/%),tests/integration)

stress: $(VENV)/has-test
	STRESS_SEEDS=200 $(BIN)/pytest -n auto tests/stress tests/runner/test_chaos.py tests/runner/test_forecast_accuracy.py

soak: $(VENV)/has-test
	$(BIN)/python -m tests.soak

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m benchmarks $(ONLY)

screenshots: $(VENV)/has-pysched
	$(BIN)/python screenshots/generate.py

$(VENV)/has-pysched: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/has-%: $(VENV)/has-pysched
	$(BIN)/pip install --quiet --group $*
	@touch $@
