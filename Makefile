PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test
BIN := $(VENV)/bin
comma := ,

.PHONY: demo test lint wheel install-check

demo: $(VENV)/installed-server
	$(BIN)/retriage demo

test: $(VENV)/installed-$(EXTRAS)
	$(BIN)/python -m pytest

lint: $(VENV)/installed-lint$(comma)test$(comma)train
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(BIN)/python
	$(BIN)/python -m pip wheel --no-deps --wheel-dir dist .

install-check:
	PYTHON=$(PYTHON) .ci/install-check

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
