PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint style types pytest setup

demo: setup
	$(BIN)/python -m harness.run sweeps/depth.yaml --demo

# mypy uses only one core, so it runs beside the tests.
test: style
	$(MAKE) --jobs 2 types pytest

lint: style types

pytest: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --durations 10

style: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

types: setup
	$(BIN)/mypy

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
