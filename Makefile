PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint prove clean

demo: $(VENV)/.test
	$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

prove: $(VENV)/.test
	$(BIN)/eqsat check --json | $(BIN)/python tools/count_proofs.py
	$(BIN)/eqsat check examples/compilers.rules | awk '{ print } $$2 == "proved" { n++ } END { exit n != 60 }'
	$(BIN)/python tools/mutate_rules.py
	$(BIN)/python tools/mutate_functions.py

clean:
	rm -rf $(VENV) dist

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "eqsat needs Python 3.11 or later: run make with PYTHON=/path/to/python")'
	$(PYTHON) -m venv $(VENV)

# Each stamp records that the extra of the same name is installed.
$(VENV)/.test $(VENV)/.lint: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(subst .,,$(@F))]'
	touch $@
