PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/core.stamp
	$(BIN)/tosaspv setup
	$(BIN)/python examples/demo.py

test: .venv/dev.stamp
	$(BIN)/tosaspv setup --dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest -n 2

.venv/core.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tosaspv needs Python 3.11 or later; name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
