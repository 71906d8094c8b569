PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs keywords

demo: .venv/installed
	$(BIN)/python examples/demo.py

# OpenMP's idle threads would spin, and take the core of the other worker.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

keywords: .venv/installed-dev
	$(BIN)/python tools/keywords.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[train]"
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[train,dev]"
	.ci/install-gensim $(BIN)/python
	touch $@
