PYTHON ?= python3
# In an environment that has everything already, such as conda's: make book BIN=$CONDA_PREFIX/bin
BIN ?= $(CURDIR)/.venv/bin
READY := $(if $(filter $(CURDIR)/.venv/bin,$(BIN)),.venv/ready)
NOTEBOOKS ?= $(wildcard notebooks/*.ipynb)
RUNS ?= runs
export PATH := $(BIN):$(PATH)

.PHONY: book test lab refresh results benchmark

book: $(READY)  # Executes every chapter afresh; a cache could keep a stale number.
	rm -rf _build
	$(BIN)/jupyter-book build . --warningiserror --nitpick --keep-going

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q --nbval $(NOTEBOOKS)
	$(BIN)/pytest -q

lab: $(READY)
	$(BIN)/jupyter-lab notebooks

refresh: $(READY)  # Stores the outputs that nbval compares with.
	$(BIN)/python notebooks/refresh.py $(NOTEBOOKS)

results: $(READY)  # Hours of training, which resumes if interrupted.
	mkdir -p $(RUNS)
	$(BIN)/papermill notebooks/sweep.ipynb $(RUNS)/sweep.ipynb --log-output \
		-p full True -p folder $(RUNS) -p output ratlib/experiments/curves.npz

benchmark: $(READY)
	$(BIN)/pip install --quiet --constraint requirements.txt jax
	$(BIN)/ratlib benchmark --out ratlib/benchmark/recorded.json

.venv/ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
