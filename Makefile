# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# PyTorch is the tests' oracle. PyPI's Linux release is a CUDA build that takes 5 GB.
TORCH := torch>=2.16
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

# A .venv whose interpreter was upgraded in place has no site-packages for the new version.
VERSION_CHECK := import sys; assert sys.version_info >= (3, 15)
VENV_CHECK := $(VERSION_CHECK); import os, sysconfig; os.stat(sysconfig.get_path("purelib"))
check_python = $(shell $(1) -I -c '$(2)' >/dev/null 2>&1 && echo ok)

ifeq ($(wildcard .venv/pyvenv.cfg),)
  ifneq ($(call check_python,$(PYTHON),$(VERSION_CHECK)),ok)
    $(error chainrule needs Python 3.15 or later, and $(PYTHON) is older or missing: run make PYTHON=/path/to/python3.15)
  endif
else ifneq ($(call check_python,$(BIN)/python,$(VENV_CHECK)),ok)
  $(error chainrule needs Python 3.15 or later, and .venv was made by an older or removed Python: delete .venv and run make again)
endif

.PHONY: demo test lint bench lab notebooks

demo: .venv/has-sklearn
	$(BIN)/python examples/demo.py

test: .venv/has-test .venv/has-torch
	$(BIN)/python -m pytest -n auto --dist loadfile $(TESTS)

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench .venv/has-torch
	$(BIN)/python -m benchmarks $(SUITES)

lab: .venv/has-lab
	$(BIN)/jupyter lab notebooks

# Runs the course again, and saves its outputs.
notebooks: .venv/has-test
	$(BIN)/python -m tests.course.refresh

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Try the CPU build first. The last command installs its dependencies, or else PyPI's build.
.venv/has-torch: Makefile | $(BIN)/python
ifeq ($(shell uname -s),Linux)
	$(PIP) --no-deps --retries 0 --timeout 5 --index-url $(TORCH_INDEX) "$(TORCH)" 2>/dev/null || true
endif
	$(PIP) "$(TORCH)"
	@touch $@

.venv/has-%: setup.cfg setup.py | $(BIN)/python
	$(PIP) --editable ".[$*]"
	@touch $@
