PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
# On Linux, PyTorch's default build brings several GB of CUDA libraries. TORCH=default takes it even without a GPU.
TORCH ?= $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null && echo cpu || echo default)

.PHONY: demo test lint docs bench-setup

demo: .venv/installed
	$(BIN)/earthtally demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright

docs: .venv/installed
	$(BIN)/python docs/generate.py

# Without its dependencies: SAHI asks for opencv-python, which overwrites the headless build and needs libGL.
bench-setup: .venv/installed-dev
	$(PIP) --no-deps sahi

$(BIN)/pip:
	$(PYTHON) -m venv .venv
ifeq ($(TORCH),cpu)
	$(PIP) uv
	UV_HTTP_RETRIES=0 $(BIN)/uv pip install --quiet --python $(BIN)/python --torch-backend cpu \
		--constraint constraints.txt torch torchvision || echo "PyTorch's CPU build is out of reach. Taking the default."
endif

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch .venv/installed $@
