# `make help` lists the targets. Those of the papers' pipelines are in pipelines/.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/pip" install --quiet --constraint constraints.txt
INSTALLED := $(VENV)/.installed

# With an NVIDIA card, TensorFlow gets its CUDA libraries; `make GPU=` leaves them out. PyTorch's
# cuDNN would overwrite TensorFlow's, so PyTorch then has an environment of its own.
GPU ?= $(if $(wildcard /dev/nvidiactl /dev/dxg),1)
TORCH_VENV := $(VENV)$(if $(GPU),-torch)
TORCH_BIN := $(abspath $(TORCH_VENV))/bin
TORCH_PIP := "$(TORCH_BIN)/pip" install --quiet --constraint constraints.txt

export PATH := $(BIN):$(PATH)
SHELL := bash -euo pipefail
.DELETE_ON_ERROR:
.PHONY: help install test test-torch test-wheel lint bench gpu-check docs

help: ## List these targets
	@grep -h '^[a-z-]*:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /|/' | awk -F'|' '{printf "  %-22s%s\n", $$1, $$2}'

install: $(INSTALLED) ## Install the commands into .venv

test: $(INSTALLED)-dev ## Run the tests; OTOPTIC_DATA adds those on public data
	pytest -q -n 2 --dist loadfile -m "not torch" --durations 10

test-torch: $(INSTALLED)-torch ## Run the tests that need PyTorch, a download of several GB
	PATH="$(TORCH_BIN):$$PATH" pytest -q -m torch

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
	for script in tests/bench/bench_$(or $(ONLY),*).py; do \
	    TORCH_PYTHON="$(TORCH_BIN)/python" python "$$script"; \
	done

gpu-check: $(INSTALLED)-torch ## Train every recipe briefly on the GPU, compare with the CPU, and time it
	python tests/gpu_check.py
	TORCH_PYTHON="$(TORCH_BIN)/python" python tests/bench/bench_training.py com-3d otoxnet

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable '.$(if $(GPU),[gpu])'
	"$(BIN)/python" -m compileall -q lib tools
	touch $@

$(INSTALLED)-dev: $(INSTALLED)
	$(PIP) --editable '.[dev]'
	touch $@

# grad-cam asks for a second OpenCV, so it comes without its dependencies.
$(INSTALLED)-torch: $(INSTALLED)-dev
	$(PYTHON) -m venv $(TORCH_VENV)
	$(TORCH_PIP) --editable '.[dev,yolo]' timm ttach
	$(TORCH_PIP) --no-deps grad-cam
	touch $@

include $(wildcard pipelines/*.mk)
