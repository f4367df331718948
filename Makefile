# `make help` lists the targets. Those of the papers' pipelines are in pipelines/.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/pip" install --quiet --constraint constraints.txt
INSTALLED := $(VENV)/.installed

export PATH := $(BIN):$(PATH)
SHELL := bash -euo pipefail
.DELETE_ON_ERROR:
.PHONY: help install test test-torch test-wheel lint bench docs

help: ## List these targets
	@grep -h '^[a-z-]*:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /|/' | awk -F'|' '{printf "  %-22s%s\n", $$1, $$2}'

install: $(INSTALLED) ## Install the commands into .venv

test: $(INSTALLED)-dev ## Run the tests; OTOPTIC_DATA adds those on public data
	pytest -q -n 2 --dist loadfile -m "not torch" --durations 10

test-torch: $(INSTALLED)-torch ## Run the tests that need PyTorch, a download of several GB
	pytest -q -m torch

test-wheel: $(INSTALLED)-dev ## Build the sdist, a wheel from it, and run that in a new environment
	rm -rf dist
	python -m build > /dev/null
	tests/installed.sh "$$PWD"/dist/*.whl "$(PYTHON)"

docs: $(INSTALLED) ## Regenerate docs/commands.md
	python -m otoptic_tools._reference > docs/commands.md

lint: $(INSTALLED)-dev ## Check style, types and the direction of imports
	ruff format --check
	ruff check
	mypy
	lint-imports

bench: $(INSTALLED)-torch ## Time the commands beside their peers; LARGE=1 adds tenfold inputs
	for script in tests/bench/bench_$(or $(ONLY),*).py; do python "$$script"; done

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	"$(BIN)/python" -m compileall -q lib tools
	touch $@

$(INSTALLED)-dev: $(INSTALLED)
	$(PIP) --editable '.[dev]'
	touch $@

# grad-cam asks for a second OpenCV, so it comes without its dependencies.
$(INSTALLED)-torch: $(INSTALLED)-dev
	$(PIP) --editable '.[yolo]' timm ttach
	$(PIP) --no-deps grad-cam
	touch $@

include $(wildcard pipelines/*.mk)
