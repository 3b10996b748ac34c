PYTHON ?= python3
CORES ?= $(shell getconf _NPROCESSORS_ONLN)
BIN := .venv/bin
READY := .venv/installed
PYTEST := $(BIN)/pytest --numprocesses $(CORES) --maxprocesses 8 --dist worksteal
PEERS := sentence-transformers minicons wonderwords neurox h5py pyvene

.PHONY: demo install test test-full test-gpu test-slurm test-install test-conda lint bench noise lock

demo: $(READY)
	$(BIN)/snakemake --cores $(CORES) --configfile resources/studies/demo.yaml

install: $(READY)

$(READY): envs/requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --requirement envs/requirements.lock
	$(BIN)/pip install --no-deps --editable .
	touch $@

# The tests start hundreds of processes, and where Python may not cache bytecode each would compile the package again.
test: $(READY)
	$(BIN)/python -m compileall -q workflow/probesweep
	$(PYTEST)

# The tests that make test leaves out for their length, or because they download real models.
FULL ?= slow or hub or sweep
test-full: $(READY)
	$(PYTEST) -m "($(FULL)) and not gpu"

# On the machine's GPUs, or on stand-ins where it has none.
GPU ?= gpu
test-gpu: $(READY)
	$(PYTEST) -m "$(GPU)" tests/gpu

# Needs root, and Debian's slurm-wlm, munge and iproute2.
test-slurm: $(READY)
	NUMBA_CACHE_DIR=$(CURDIR)/build/slurm/numba tests/slurm/mini-slurm run build/slurm \
		$(PYTEST) -m slurm --basetemp build/slurm/tests

test-install: $(READY)
	$(BIN)/pytest -m install tests/test_installed.py

# Needs conda on the PATH.
test-conda: $(READY)
	$(BIN)/pytest -m install tests/test_conda.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint

bench: $(READY)
	$(BIN)/pip install --quiet --constraint envs/requirements.lock sentence-transformers
	$(BIN)/pip install --quiet --no-deps minicons==0.3.39 wonderwords neurox==1.0.9 h5py pyvene==0.1.8
	$(BIN)/python -m benchmarks $(ONLY)

noise: $(READY)
	$(BIN)/python -m benchmarks noise

lock:
	{ head -n 1 envs/requirements.lock; $(BIN)/pip freeze --exclude-editable $(PEERS:%=--exclude %) \
		| sed -E 's/\+(cpu|cu[0-9]+)$$//; /^(nvidia-|cuda-|triton)/d'; } > envs/requirements.new
	mv envs/requirements.new envs/requirements.lock
