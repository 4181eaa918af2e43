# Every target makes the environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST ?= .venv-oldest
FUZZ_SECONDS ?= 600

.PHONY: demo test test-slow test-oldest test-layers coverage lint bench fuzz release

demo: $(VENV)/.ready
	@$(BIN)/python examples/demo.py

test: $(VENV)/.ready
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist loadfile

# Starts other processes, needs transformers and peft, builds a wheel and downloads models.
test-slow: $(VENV)/.extras
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --dist loadfile -m slow --ignore tests/stacks

test-layers: $(VENV)/.ready
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto -m slow tests/pack/layers/test_all_stock.py

coverage: $(VENV)/.extras
	OMP_NUM_THREADS=1 $(BIN)/python tools/line_coverage.py -q -n auto --dist loadfile -m "" --ignore tests/stacks

# Saves on the oldest supported stack and replays on the development one. Needs micromamba.
test-oldest: $(VENV)/.ready $(OLDEST)/.ready
	OLDEST_PYTHON=$(abspath $(OLDEST))/bin/python $(BIN)/python -m pytest -q -m slow tests/stacks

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

# torch goes first and alone, so that nothing else chooses its version.
$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q torch==2.13.0
	$(BIN)/python -m pip install -q torch==2.13.0 -e ".[dev]"
	touch $@

$(VENV)/.extras: $(VENV)/.ready
	$(BIN)/python -m pip install -q torch==2.13.0 -e ".[dev-slow]"
	touch $@

$(OLDEST)/.ready: pyproject.toml
	micromamba create -qy -p $(abspath $(OLDEST)) -c conda-forge python=3.10 pytorch-cpu=2.1.2 numpy=1.26 pip
	$(OLDEST)/bin/python -m pip install -q "numpy<2" -e .
	touch $@
