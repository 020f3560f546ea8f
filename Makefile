# Each target sets up what it needs in .venv.
PYTHON ?= python3
# A ZeroGPU Space runs Python 3.12. The variable selects that version where pyenv provides it.
FLOOR_PYTHON ?= PYENV_VERSION=3.12 python3.12
BIN := .venv/bin
XDIST_OPTIONS := --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-floors test-space-requirements lint

demo: .venv/core
	$(BIN)/physicedit demo -o demo.png

test: .venv/dev
	$(BIN)/pytest $(XDIST_OPTIONS)

# The editing and Space tests, with the oldest Python and libraries that pyproject.toml allows.
test-floors: .venv/floors/ready
	.venv/floors/bin/pytest $(XDIST_OPTIONS) tests/editing tests/fitting/test_compact.py tests/app/test_space.py

# Resolves the Space's requirements on its Python, together with what the Hub's builder adds to them.
test-space-requirements: .venv/floors/ready
	.venv/floors/bin/pip install --quiet --dry-run --ignore-installed --requirement spaces/requirements.txt \
		"gradio[oauth,mcp]" "spaces==0.51.3" "uvicorn>=0.14"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip

.venv/core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/core

FLOORS := accelerate|comfy-kitchen|diffusers|huggingface_hub|peft|torch|transformers
.venv/floors/ready: pyproject.toml
	$(FLOOR_PYTHON) -m venv .venv/floors
	.venv/floors/bin/pip install --quiet --upgrade pip
	.venv/floors/bin/pip install --editable ".[app,fp8]" "spaces==0.51.3" datasets hypothesis playwright pytest pytest-xdist \
		$$(sed -nE 's/^    "($(FLOORS))>=(.*)",$$/\1==\2.*/p' pyproject.toml)
	touch $@
