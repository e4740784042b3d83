PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest
GPU_TESTS := tests/training/test_gpu.py tests/training/test_packs.py tests/cluster/test_on_a_card.py

.PHONY: install quickstart ui test test-slow test-cluster test-data test-packaging test-served text-model test-text test-pretend-card test-gpu lint benchmark

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

quickstart: install
	$(BIN)/gsp-tune sweep quickstart

ui: install
	$(BIN)/gsp-tune ui

test: install
	$(PYTEST) -n 2 --dist loadgroup

test-slow: install
	$(PYTEST) -m slow

test-cluster: install
	$(PYTEST) -m cluster

test-data: install
	$(PYTEST) -m real_data

test-packaging: install
	$(PYTEST) -m packaging

test-served: install
	$(PYTEST) -m served

text-model: install
	$(BIN)/python -c 'from gsp_tune.data.language import model; model.LanguageModel.named(model.FOR_ENGLISH)'

test-text: text-model
	$(PYTEST) -m text

test-pretend-card: install
	$(PYTEST) -p tests.pretend_card $(GPU_TESTS)

test-gpu: install
	$(BIN)/python -c 'import sys; from gsp_tune.models.card_check import card_fault; sys.exit(card_fault() or 0)'
	$(PYTEST) $(GPU_TESTS)
	$(BIN)/python -m benchmarks --device cuda
	$(BIN)/gsp-tune sweep cora resources.gpus=0.25 --fresh

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run launch/*.sh launch/*.sbatch

benchmark: install
	$(BIN)/python -m benchmarks
