PYTHON ?= python3
BIN := .venv/bin
VERSION := $(shell cat .python-version)
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: demo test test-slow gpu lint install

demo: install
	$(BIN)/hpcgnn launch --grid demo --out results/demo
	$(BIN)/hpcgnn report results/demo

test: install
	$(PYTEST) -m 'not slow'

# Ray under faults, a real Slurm, the real graphs and torch.compile.
test-slow: install
	$(PYTEST) -m slow

# This installs nothing: torch, PyG, numpy, scipy, typer and pytest are enough.
gpu:
	$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU.")'
	$(PYTHON) -m pytest --confcutdir=tests/gpu tests/gpu
	$(PYTHON) -m benchmarks gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# An environment of the right Python is kept, and with it any build of torch that was put there.
.venv/installed: pyproject.toml setup.py constraints.txt .python-version
	@$(BIN)/python --version 2>/dev/null | grep -qF 'Python $(VERSION).' || { \
		python=$$(tools/find-python $(VERSION) $(PYTHON)) && \
		python=$$("$$python" -c 'import sys; print(sys._base_executable)') && \
		echo "Making .venv with $$python" && "$$python" -m venv --clear .venv; }
	@test -x $(BIN)/pip3 || $(BIN)/python -m ensurepip >/dev/null
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
