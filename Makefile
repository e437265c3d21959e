PYTHON ?= python3
NEWEST_PYTHON ?= 3.14
CT ?= sars-cov-2-ct
STUDIES ?= ../studies
BIN := .venv/bin
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 x86_64-pc-windows-msvc aarch64-apple-darwin
# Tiny networks gain nothing from threads, so each core runs its own tests.
ON_EACH_CORE := OMP_NUM_THREADS=1 PYTEST_ADDOPTS="-n auto --maxprocesses 4 --dist loadfile"

.PHONY: demo test lint docs wheel browser lowest newest platforms bench suite

demo: .venv/installed
	$(BIN)/automed run recipes/aco_densenet.toml

test: lint docs wheel browser
	$(ON_EACH_CORE) $(BIN)/pytest

# Ruff's cache misses that a new file changes how another's imports are sorted.
lint: .venv/installed-dev
	$(BIN)/ruff check --no-cache .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet

wheel: .venv/installed-dev
	bash .ci/check-wheel $(abspath $(BIN))/python

# For the tests of `automed serve`: the system's Chromium, or else Playwright's own.
browser: .venv/installed-dev
	command -v chromium >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } >/dev/null \
		|| $(BIN)/playwright install chromium

# The tests again, on the oldest versions that pyproject.toml allows. It downloads several GB.
# transformers comes last, for it needs a later huggingface-hub than automed does.
lowest: | $(BIN)/uv
	$(BIN)/uv venv --clear --seed --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --python .venv/lowest --resolution lowest-direct -e '.[cluster,itk,onnx,seg,serve]' \
		'hatchling>=1.27' 'httpx>=0.28' 'playwright>=1.50' 'hypothesis>=6.130' 'jsonschema>=4.23' 'monai>=1.5' 'openpyxl>=3.1' \
		'pandas>=2.2.3' 'pytest>=8.3' 'pytest-xdist>=3.6'
	$(ON_EACH_CORE) .venv/lowest/bin/pytest --ignore tests/plugins/test_huggingface.py
	$(BIN)/uv pip install --python .venv/lowest --resolution lowest-direct -e '.[huggingface]' \
		'open-clip-torch>=4.3'
	.venv/lowest/bin/pytest tests/plugins/test_huggingface.py

# And on the newest Python that it allows, with the newest release of everything.
newest: | $(BIN)/uv
	$(BIN)/uv venv --clear --seed --python $(NEWEST_PYTHON) .venv/newest
	$(BIN)/uv pip install --python .venv/newest --upgrade -e '.[dev]'
	$(ON_EACH_CORE) .venv/newest/bin/pytest

# That each release which pip would choose has a wheel. GPyOpt has none, but is pure Python.
platforms: export MACOSX_DEPLOYMENT_TARGET = 14.0
platforms: | $(BIN)/uv
	set -e; for python in 3.11 3.12 3.13 $(NEWEST_PYTHON); do for platform in $(PLATFORMS); do \
		echo "Python $$python on $$platform"; \
		resolve="$(BIN)/uv pip compile -q --python-version $$python --python-platform $$platform"; \
		chosen=$$($$resolve pyproject.toml --all-extras); \
		echo "$$chosen" | $$resolve - --no-deps --only-binary :all: --no-binary gpyopt >/dev/null; \
	done; done

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(CT)

# Ten minutes for each of ten studies. STUDIES names the folders that hold them.
suite: .venv/installed
	$(BIN)/python benchmarks/suite.py $(STUDIES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install uv

# On Linux, pip's torch brings several GB of CUDA libraries, which only an NVIDIA GPU can use.
.venv/installed: pyproject.toml | $(BIN)/uv
	nvidia-smi >/dev/null 2>&1 \
		|| $(BIN)/uv pip install --python .venv --torch-backend cpu torch torchvision \
		|| echo "The CPU build of torch cannot be had, so pip will install the usual, larger one."
	$(BIN)/python -m pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@ .venv/installed
