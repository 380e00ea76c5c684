PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gpu lint install

demo: install
	$(BIN)/hpcgnn launch --grid demo --out results/demo
	$(BIN)/hpcgnn report results/demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# This installs nothing: torch, PyG, numpy, scipy, typer and pytest are enough.
gpu:
	$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU.")'
	$(PYTHON) -m pytest --confcutdir=tests/gpu tests/gpu
	$(PYTHON) -m benchmarks generated

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
