# Each target makes the virtual environment first, if it is not there.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install -q
# uv compiles nothing as it installs, so Python must be free to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs wheel test-oldest benchmarks

demo: $(BIN)/prepcli
	$(BIN)/prepcli fit recipes/customers.yaml sample_data/customers.csv -o out/customers
	$(BIN)/prepcli apply out/customers/state.json sample_data/customers_next_month.csv -o out/next_month.csv

test: $(VENV)/dev
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(VENV)/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the generated pages, and the output that the other pages show.
docs: $(VENV)/dev
	$(BIN)/python -m docs.generate

wheel: $(VENV)/dev
	.ci/check-wheel $(BIN)/python

# The tests again, with each dependency at its lower bound.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	grep -oE '"[A-Za-z0-9-]+(\[[a-z]+\])?>=[0-9.]+"' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > .venv-oldest/pins
	.venv-oldest/bin/pip install -q -c .venv-oldest/pins -e ".[dev]"
	.venv-oldest/bin/pytest -q -n auto --dist loadfile

benchmarks: $(VENV)/dev
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(BIN)/prepcli: pyproject.toml | $(BIN)/pip
	$(INSTALL) -e .
	$(BIN)/python -m compileall -q prepcli
	touch $@

$(VENV)/dev: $(BIN)/prepcli
	$(INSTALL) -e ".[dev]"
	touch $@
