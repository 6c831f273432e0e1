# Each target first sets up what it needs in $(VENV). It takes Python 3.11 or later and a C compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
KERNELS := $(wildcard $(addprefix partsmodel/_core/*.,pyx pxd h))
# Prints one list of requirements from pyproject.toml, so that adding them compiles nothing again.
LIST = $(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))$(1), sep="\n")'

.PHONY: demo test lint install clean
.DELETE_ON_ERROR:

demo: install
	$(BIN)/partsmodel demo

test: $(VENV)/test.txt
	$(BIN)/python -m pytest $(TESTS)

lint: $(VENV)/lint.txt
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter-out %.h,$(KERNELS))
	$(BIN)/mypy

install: $(VENV)/installed

clean:
	rm -rf $(VENV) build dist demo-output *.egg-info
	find partsmodel -name '*.so' -delete

$(VENV)/build.txt: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(call LIST,["build-system"]["requires"]) > $@
	$(PIP) -r $@

# After the first time, a changed kernel is rebuilt in place.
$(VENV)/installed: $(VENV)/build.txt setup.py $(KERNELS)
	@echo "Installing and compiling: the first time takes a few minutes."
	$(if $(filter-out $(KERNELS),$?),$(PIP) --no-build-isolation -e .,$(BIN)/python setup.py -q build_ext --inplace)
	touch $@

$(VENV)/test.txt $(VENV)/lint.txt: $(VENV)/%.txt: pyproject.toml | $(VENV)/installed
	$(call LIST,["project"]["optional-dependencies"]["$*"]) > $@
	$(PIP) -r $@
