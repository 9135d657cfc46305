# Every target sets up what it needs in .venv, and rebuilds the kernels when they have changed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
KERNELS := $(shell find csrc -name '*.h' -o -name '*.cpp')
INSTALL := $(PIP) install --no-build-isolation --config-settings=build-dir=$(VENV)/build --editable

.PHONY: demo test lint format bench install clean

demo: install
	$(BIN)/ranksieve demo

test: install $(VENV)/.test
	$(BIN)/python -m pytest

bench: install $(VENV)/.test
	$(BIN)/python -m pytest bench --benchmark-quiet --benchmark-columns=min,median

lint: install $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(KERNELS)

format: $(VENV)/.lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(KERNELS)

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

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.tools pyproject.toml
	$(INSTALL) ".[$*]"
	touch $@
