# Every target sets up what it needs in .venv, and rebuilds the kernels when they have changed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
KERNELS := $(shell find csrc -type f)
EMULATOR := $(shell find tests/emulator -type f)
INSTALL := $(PIP) install --no-build-isolation --config-settings=build-dir=$(VENV)/build --editable

.PHONY: demo test test-cuda lint format bench peers test-install install clean

demo: install
	$(BIN)/ranksieve demo

test: install $(VENV)/.test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

bench: install $(VENV)/.test
	$(BIN)/python -m pytest bench --benchmark-quiet --benchmark-columns=min,median

# The other FOCI packages need Python 3.12 and an older pandas, so they get their own environment.
PEER_PYTHON ?= python3.12
peers: $(VENV)/.tools
	$(PEER_PYTHON) -m venv $(VENV)/peers
	$(VENV)/peers/bin/python -m pip --quiet install xicorpy "pyFOCI>=0.10"

test-install:
	PYTHON=$(PYTHON) tests/check_installs.sh

# Uses only what is installed: in .venv if `make test` has set it up, else in $(PYTHON).
ifeq ($(wildcard $(VENV)/.test),)
test-cuda: CUDA_PYTHON := PYTHONPATH=$(CURDIR)/build/cuda $(PYTHON)
test-cuda: DESTINATION := --upgrade --target build/cuda
else
test-cuda: CUDA_PYTHON := $(BIN)/python
test-cuda: DESTINATION := --config-settings=build-dir=$(VENV)/build-cuda --editable
endif
test-cuda:
	@if $(CUDA_PYTHON) -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then cuda=ON; \
	else cuda=OFF; echo "No GPU was found, so the CUDA tests will be skipped, not passed."; fi; \
	$(CUDA_PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation \
		--config-settings=cmake.define.RANKSIEVE_CUDA=$$cuda $(DESTINATION) .
	$(CUDA_PYTHON) -m pytest -m gpu tests/test_cuda_kernels.py bench/test_cuda_speed.py

lint: install $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(KERNELS) $(EMULATOR)

format: $(VENV)/.lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(KERNELS) $(EMULATOR)

install: $(VENV)/.installed

clean:
	rm -rf $(VENV)

$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install scikit-build-core pybind11 cmake ninja
	touch $@

$(VENV)/.installed: $(VENV)/.tools pyproject.toml CMakeLists.txt $(KERNELS)
	$(INSTALL) .
	touch $@

# Little of these packages is ever imported, so their bytecode is cached on use.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.tools pyproject.toml
	$(INSTALL) ".[$*]" --no-compile
	touch $@
