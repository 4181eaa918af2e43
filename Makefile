# Every target makes the environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST ?= .venv-oldest
NEWEST ?= .venv-newest
PYTHON2 ?= .venv-python2
FUZZ_SECONDS ?= 600
# Most of what is installed is never imported, so Python compiles what is, and keeps that.
INSTALL := -m pip install -q --no-compile
unexport PYTHONDONTWRITEBYTECODE
# The processes that tests start write no bytecode, and each would compile the package again.
COMPILE := -m compileall -q src migrations

.PHONY: demo test test-slow test-oldest test-newest test-layers coverage lint bench fuzz release next-torch

demo: $(VENV)/.ready
	@$(BIN)/python examples/demo.py

test: $(VENV)/.ready
	$(BIN)/python $(COMPILE)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist loadfile

# Starts other processes, needs transformers and peft, builds a wheel and downloads models.
# xdist would put the files with the fewest tests last, and here those take longest.
test-slow: $(VENV)/.extras
	$(BIN)/python $(COMPILE)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist loadfile --no-loadscope-reorder \
		-m slow --ignore tests/stacks

test-layers: $(VENV)/.ready
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto -m slow tests/pack/layers/test_all_stock.py

coverage: $(VENV)/.extras
	OMP_NUM_THREADS=1 $(BIN)/python tools/line_coverage.py -q -n auto --dist loadfile -m "" --ignore tests/stacks

# Saves on the oldest supported stack and replays on the development one, and proves migrations
# against that stack and against Python 2.7 with torch 1.0. Needs micromamba.
test-oldest: $(VENV)/.ready $(OLDEST)/.ready $(PYTHON2)/.ready
	$(BIN)/python $(COMPILE)
	$(OLDEST)/bin/python $(COMPILE)
	OLDEST_PYTHON=$(abspath $(OLDEST))/bin/python PYTHON2=$(abspath $(PYTHON2))/bin/python \
		OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist loadfile -m slow tests/stacks

# Saves on Python 3.10 and replays on 3.14, saves there and replays on the development stack, and
# runs the tests that depend most on the Python. Needs micromamba.
test-newest: $(VENV)/.ready $(OLDEST)/.ready $(NEWEST)/.ready
	$(NEWEST)/bin/python $(COMPILE)
	OLDEST_PYTHON=$(abspath $(OLDEST))/bin/python NEWEST_PYTHON=$(abspath $(NEWEST))/bin/python \
		OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -m slow tests/stacks/test_newest.py
	OMP_NUM_THREADS=1 $(NEWEST)/bin/python -m pytest -q tests/pack/python3 tests/persistent

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check -q .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.extras
	$(BIN)/python benchmarks/run.py

# That many seconds for each parser.
fuzz: $(VENV)/.extras
	$(BIN)/python fuzz/run.py $(FUZZ_SECONDS)

# Records what this commit promises to users, for every later commit to be tested against.
release: $(VENV)/.extras
	PYTHONPATH=tests $(BIN)/python -m released.record

# Shows what the release TORCH needs from the pack. COVERED is a Python that has the release before.
COVERED ?= $(BIN)/python
next-torch: $(VENV)/.ready $(if $(TORCH),.venv-torch-$(TORCH)/.ready)
	$(if $(TORCH),,$(error Name a release, as in make next-torch TORCH=2.14.1))
	OMP_NUM_THREADS=1 PYTHONPATH=tools:tests .venv-torch-$(TORCH)/bin/python -m next_torch \
		$(COVERED) .venv-torch-$(TORCH)/survey.pt

.venv-torch-%/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q torch==$* pytest -e .
	touch $@

# torch goes first and alone, so that nothing else chooses its version.
$(VENV)/.ready: pyproject.toml src/modelarchive/tensors/kernels.c
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) torch==2.13.0
	$(BIN)/python $(INSTALL) torch==2.13.0 -e ".[dev]"
	touch $@

$(VENV)/.extras: $(VENV)/.ready
	$(BIN)/python $(INSTALL) torch==2.13.0 -e ".[dev-slow]"
	touch $@

$(OLDEST)/.ready: pyproject.toml
	micromamba create -qy -p $(abspath $(OLDEST)) -c conda-forge python=3.10 pytorch-cpu=2.1.2 numpy=1.26 pip
	$(OLDEST)/bin/python -m pip install -q "numpy<2" -e .
	touch $@

$(NEWEST)/.ready: pyproject.toml
	micromamba create -qy -p $(abspath $(NEWEST)) -c conda-forge python=3.14 pytorch-cpu=2.10 numpy=2.4 pip
	$(NEWEST)/bin/python $(INSTALL) pytest -e .
	touch $@

# Today's pip installs for Python 2, whose own is too old for today's indexes. The import leaves
# bytecode, which a proof does not.
$(PYTHON2)/.ready: | $(VENV)/.ready
	micromamba create -qy -p $(abspath $(PYTHON2)) -c conda-forge python=2.7
	$(BIN)/python $(INSTALL) --no-deps --only-binary=:all: \
		--platform manylinux1_x86_64 --implementation cp --python-version 27 --abi cp27mu \
		--target $(PYTHON2)/lib/python2.7/site-packages torch==1.0.0 numpy==1.16.6
	$(PYTHON2)/bin/python -c "import torch"
	touch $@
