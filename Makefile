# Needs only Python 3.15 or later. Everything is installed inside this directory.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

# Q and DOCS are passed through the environment, so that neither make nor the shell expands them.
unexport Q DOCS
export DEMO_QUESTION := $(value Q)
export DEMO_DOCS := $(value DOCS)

.PHONY: demo demo-debate serve test test-postgres test-clients test-parsers test-optional lint install install-dev

demo: install
	@$(BIN)/python examples/demo.py

demo-debate: install
	@$(BIN)/python -m examples.demo_debate

serve: install
	$(BIN)/citewell serve

test: install-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-postgres: install-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --postgres tests/api tests/clients tests/engine tests/store tests/workflows

test-clients: install-dev
	$(BIN)/pytest -q -m optional tests/clients

test-parsers: install-dev
	$(BIN)/pytest -q -m optional tests/providers/parsers tests/api/test_scans.py

test-optional: install-dev
	$(BIN)/pytest -q -m optional

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(UV)
	@$(UV) sync --quiet --frozen --python $(PYTHON) --compile-bytecode --no-dev --inexact

install-dev: $(UV)
	@$(UV) sync --quiet --frozen --python $(PYTHON) --compile-bytecode

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Citewell needs Python 3.15 or later. Set PYTHON, as in: make demo PYTHON=python3.15")'
	@echo "Installing into .tools and .venv ..." >&2
	@$(PYTHON) -m venv .tools
	@.tools/bin/pip install --quiet --disable-pip-version-check uv
