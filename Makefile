PYTHON ?= python3
BIN := .venv/bin
# mypy and import-linter cannot follow the remapped folders, so they read a copy laid out as installed.
AS_INSTALLED = copy=$$(mktemp -d) && trap 'rm -r $$copy' EXIT && cp -pR pipeline $$copy/cyclecast && cp -pR assets models $$copy/cyclecast

# Nothing is compiled on installing, so what is imported must be allowed to keep its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run ui test pytest lint types

run: .venv/installed
	$(BIN)/cyclecast run sample

ui: .venv/installed
	$(BIN)/cyclecast ui

test: lint types pytest

# Three workers on two cores, because the tests with servers mostly wait.
pytest: .venv/installed
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(AS_INSTALLED) && PYTHONPATH=$$copy $(BIN)/lint-imports --no-cache

types: .venv/installed
	$(AS_INSTALLED) && MYPYPATH=$$copy $(BIN)/mypy -p cyclecast

.venv/installed:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
