PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
RECIPES := $(wildcard examples/*.toml)  # even an editable install holds copies of them
QUICK := tests/patch tests/grade tests/episodes tests/drift/test_primitives.py tests/drift/test_selfplay.py

.PHONY: sandbox demo quick test test-long lint format clean

demo: .venv/.base sandbox
	$(BIN)/mendgym score examples/tasks.jsonl examples/replies.jsonl -o out/scores.jsonl --overwrite
	@echo
	$(BIN)/mendgym score examples/tasks.jsonl --reply examples/reply.md --id median
	@echo
	@set -e; if $(BIN)/mendgym doctor >/dev/null; then set -x; \
	  $(BIN)/mendgym score examples/tasks.jsonl examples/replies.jsonl --run -o out/tested.jsonl --overwrite; \
	  $(BIN)/python examples/scripted_agent.py out/agent; \
	  $(BIN)/mendgym report out/tested.jsonl out/agent --tasks examples/tasks.jsonl -o out/report.html --overwrite; \
	else echo "No test and no agent was run, for want of a working sandbox. See docs/scale/sandbox.md."; \
	  $(BIN)/mendgym report out/scores.jsonl -o out/report.html --overwrite; fi

quick: .venv/.quick sandbox
	$(BIN)/pytest -q -n 2 -m "not slow and not long" $(QUICK)

test: .venv/.dev .venv/.apart sandbox
	$(BIN)/pytest -q -n 2 --dist loadgroup

test-long: .venv/.dev .venv/.apart .venv/.apart-long sandbox
	$(BIN)/pytest -q -n 2 --dist loadgroup -m long

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --strict --config-file= --no-namespace-packages --follow-imports=skip $$(find src -path '*/guest/*.py')
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

sandbox:
	@sh scripts/install-bubblewrap.sh

clean:
	rm -rf .venv out

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mendgym needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml $(RECIPES) | $(BIN)/python
	$(PIP) --editable . pytest
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/.quick: .venv/.base
	$(PIP) hypothesis jsonschema pytest-xdist
	@touch $@

# uv links files from its cache, so all checkouts share one copy of torch. UV_TORCH_BACKEND=cpu picks a smaller build.
.venv/.dev: pyproject.toml constraints.txt $(RECIPES) | $(BIN)/python
	$(PIP) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --compile-bytecode \
	  --editable ".[dev,data,baselines,train,envs,verifiers,ray]"
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/.apart: .venv/.dev scripts/install-frameworks.sh
	sh scripts/install-frameworks.sh
	@touch $@

.venv/.apart-long: .venv/.apart
	sh scripts/install-frameworks.sh long
	@touch $@
