PYTHON ?= python3.15
BIN := .venv/bin
DEMO := bundles/platform-team --now 2026-09-01

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/mif check $(DEMO)
	$(BIN)/mif decay $(DEMO)
	$(BIN)/mif gc $(DEMO)

test: .venv/.installed-test
	$(BIN)/pytest -q -n auto

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --disable-pip-version-check -e .
	$(BIN)/python -m compileall -q mif
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --disable-pip-version-check -e '.[$*]'
	$(BIN)/python -m compileall -q mif
	@touch $@
