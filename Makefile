PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test benchmark

# pip compiles no bytecode for an editable install, and start-up is slow without it.
demo: .venv/core.stamp
	$(BIN)/python -m compileall -q src
	$(BIN)/tosaspv setup
	$(BIN)/python examples/demo.py

# PyTorch is a large download, so its tests skip unless TORCH=yes installs it.
test: .venv/dev.stamp $(if $(filter yes,$(TORCH)),.venv/torch.stamp)
	$(BIN)/python -m compileall -q src
	$(BIN)/tosaspv setup --dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest -n 2

benchmark: | $(BIN)/pip
	$(BIN)/pip install --editable '.[benchmark]'
	$(BIN)/tosaspv setup
	$(BIN)/python benchmarks/run.py --skip widen

.venv/core.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/dev.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@

.venv/torch.stamp: .venv/dev.stamp
	$(BIN)/pip install --editable '.[dev,torch-tests]'
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tosaspv needs Python 3.11 or later; name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
