PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed
PEER := .venv-peer
# Each test process gets one core: with more, they only wait for each other.
# Files start in the order of tests/ci_selection.py, the longest first.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo test test-ci test-slow lint bench gpu-check

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/python train.py -m sweep=demo data=demo recipe=demo output=runs/demo
	$(BIN)/openwater report runs=runs/demo

test: $(INSTALLED)
	$(PYTEST)

# The slow tests that CI runs, which tests/ci_selection.py lists.
test-ci: $(INSTALLED)
	$(PYTEST) -m ci

# All slow tests: those, and every comparison detector, every part's export and the notebooks.
test-slow: $(INSTALLED)
	$(PYTEST) -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(INSTALLED) $(PEER)/.installed
	$(BIN)/python -m benchmarks --peer $(PEER)/bin/python $(ARGS)

# It times Ultralytics too if `make bench` has installed it, or if ARGS="--peer PYTHON" names a Python that has it.
gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu_check $(if $(wildcard $(PEER)/.installed),--peer $(PEER)/bin/python) $(ARGS)

# Ultralytics is AGPL, so it stays out of our environment. It borrows our libraries, so both sides run the same torch.
$(PEER)/.installed: | $(INSTALLED)
	$(PYTHON) -m venv $(PEER)
	$(BIN)/python -c "import site; print(site.getsitepackages()[0])" \
		> "$$($(PEER)/bin/python -c 'import site; print(site.getsitepackages()[0])')/borrowed.pth"
	$(PEER)/bin/python -m pip install ultralytics-opencv-headless==8.4.190 onnxslim shapely fire termcolor
	$(PEER)/bin/python -m pip install --no-deps sahi==0.12.8  # it would bring a second OpenCV
	touch $@
