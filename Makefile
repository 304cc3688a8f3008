PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run lab test test-big walk lint benchmarks docs dev

run: $(VENV)/.product  ## Open the workbench in a browser
	$(BIN)/tilescope serve $(ARGS)

lab: $(VENV)/.product  ## Open the notebooks in JupyterLab
	$(BIN)/tilescope lab $(ARGS)

dev: $(VENV)/.dev  ## Install what the tests and checks need

test: dev
	@$(BIN)/python -m compileall -q src  # Hundreds of child processes import it.
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile $(ARGS)

test-big: dev  ## Export eight trained models from Hugging Face, and compare each with its framework
	$(BIN)/python -m pytest -m big $(ARGS)

walk: dev  ## The long random walk through the app: 2,000 steps, served and in a cell
	TILESCOPE_WALK_STEPS=250 TILESCOPE_WALK_SEEDS=1,2,3,4 $(BIN)/python -m pytest tests/views/test_walk.py $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: dev
	@for script in benchmarks/[a-z]*.py; do echo "== $$script"; $(BIN)/python $$script || exit; done

docs: dev  ## Write the generated reference pages
	$(BIN)/python docs/generate.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Tilescope needs Python 3.11 or later. Name one: make run PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Tilescope into $(VENV). This takes a few minutes, once."
	$(INSTALL) .
	$(BIN)/python -m tilescope.numerics --usual
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,dask,dace,torch]'
	$(BIN)/python -m tilescope.numerics
	@touch $@ $(VENV)/.product
