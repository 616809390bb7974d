PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP ?= $(BIN)/pip
LINKED := build/linked
MARKS = not long

# Nothing is compiled on installing, so what is imported must be allowed to keep its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run ui test test-all pytest lint types links

run: .venv/installed links
	$(BIN)/cyclecast run sample

ui: .venv/installed
	$(BIN)/cyclecast ui

test: lint types pytest

test-all: MARKS =
test-all: test

# Three workers on two cores, because the tests with servers mostly wait. Each takes whole
# files, so that a slow fixture is built once.
pytest: .venv/installed
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "$(MARKS)"

lint: .venv/installed links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=$(LINKED) $(BIN)/lint-imports --no-cache

types: .venv/installed links
	MYPYPATH=$(LINKED) $(BIN)/mypy -p cyclecast

# Editors, mypy and import-linter cannot follow the remapped folders, so they read these links.
links:
	rm -rf $(LINKED) && mkdir -p $(LINKED)/cyclecast
	ln -s "$(CURDIR)"/pipeline/* "$(CURDIR)/assets" "$(CURDIR)/models" $(LINKED)/cyclecast

.venv/installed:
	$(PYTHON) -m venv .venv
	$(PIP) install --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
