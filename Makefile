# Each target first sets up a virtual environment, if there is none.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: train test lint demos install

train: $(VENV)/.run  ## make train ARGS="table.csv --target column"
	$(BIN)/python scripts/train.py $(ARGS)

test: $(VENV)/.test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal -q $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src

demos: $(VENV)/.run
	$(BIN)/handprop demo binary
	$(BIN)/handprop demo three-class
	$(BIN)/handprop demo three-class --as-published
	$(BIN)/handprop demo fit

install: $(VENV)/.run

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@ $(VENV)/.run
