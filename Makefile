PYTHON ?= python3
CT ?= sars-cov-2-ct
BIN := .venv/bin
# Tiny networks gain nothing from threads, so each core runs its own tests.
ON_EACH_CORE := OMP_NUM_THREADS=1 PYTEST_ADDOPTS="-n auto --maxprocesses 4 --dist loadfile"

.PHONY: demo test lint docs wheel lowest bench

demo: .venv/installed
	$(BIN)/automed run recipes/aco_densenet.toml

test: lint docs wheel
	$(ON_EACH_CORE) $(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet

wheel: .venv/installed-dev
	bash .ci/check-wheel $(abspath $(BIN))/python

# The tests again, on the oldest versions that pyproject.toml allows. It downloads several GB.
lowest: | $(BIN)/python
	$(BIN)/python -m pip install uv
	$(BIN)/uv venv --clear --seed --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --python .venv/lowest --resolution lowest-direct -e '.[cluster,onnx]' \
		'hatchling>=1.27' 'hypothesis>=6.130' 'jsonschema>=4.23' 'pytest>=8.3' 'pytest-xdist>=3.6'
	$(ON_EACH_CORE) .venv/lowest/bin/pytest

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
