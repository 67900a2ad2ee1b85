# Any Python 3 with venv and pip. It only installs uv, which provides the interpreter for VENV.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTHON_VERSION := $(strip $(shell cat .python-version))

UV_VENV := .venv-uv
UV := $(UV_VENV)/bin/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python
# Use the operating system's certificates, so that uv works behind a TLS proxy.
export UV_SYSTEM_CERTS ?= true
# uv does not compile what it installs. Without cached bytecode, every process compiles its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint oracles

demo: $(VENV)/.installed
	$(BIN)/resight demo

# One OpenMP thread per worker: spinning threads slow each other down when the cores are shared.
test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed-dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# Reference implementations for the CRF and mask metric tests. They are not in the dev extra,
# because pydensecrf2 needs a compiler and pysodmetrics pins NumPy. The C++ files and the Cython
# version that pydensecrf2 pins do not support Python 3.14, so regenerate with the latest Cython.
oracles: $(VENV)/.installed-dev | $(UV)
	$(INSTALL) cython setuptools scikit-image scikit-learn opencv-python-headless
	CYTHON_FORCE_REGEN=1 $(INSTALL) --no-build-isolation pydensecrf2
	$(INSTALL) --no-deps pysodmetrics

# Run PYTHON outside the clone: inside it, a pyenv shim fails if .python-version is not installed.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/$(UV_VENV)"
	$(UV_VENV)/bin/python -m pip install --quiet uv

# An existing VENV is replaced only if its Python version differs from .python-version.
$(VENV)/.created: .python-version | $(UV)
	$(BIN)/python --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || \
		$(UV) venv --quiet --clear --seed --no-project --python $(PYTHON_VERSION) $(VENV)
	touch $@

# Only `lint` needs Node.js. The page is served as it is written.
node_modules/.installed: package.json
	npm install --silent --no-package-lock --engine-strict
	touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.created | $(UV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.created | $(UV)
	$(INSTALL) --editable ".[dev]"
	touch $@
