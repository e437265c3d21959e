PYTHON ?= python3
CT ?= sars-cov-2-ct
BIN := .venv/bin

.PHONY: demo test lint docs wheel bench

demo: .venv/installed
	$(BIN)/automed run recipes/aco_densenet.toml

test: lint docs wheel
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet

wheel: .venv/installed-dev
	bash .ci/check-wheel $(abspath $(BIN))/python

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(CT)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@ .venv/installed
