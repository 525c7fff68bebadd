PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# The test workers already fill the cores.
test test-all: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo test test-all benchmark lint setup pins

demo: $(READY)
	@$(BIN)/pricing demo

test: $(READY)
	$(BIN)/pytest -n 2 -m "not slow"

test-all: $(READY)
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[browser,celery,postgres,s3,servers]"
	$(BIN)/pytest -n 2 $(ARGS)

benchmark: $(READY)
	@$(BIN)/python -m benchmarks.speed $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.12")'
	@echo "Installing into .venv (once; a minute or two) ..."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	@touch $@

# Resolves the newest versions in a scratch environment, and records names and versions only.
pins:
	scratch=$$(mktemp -d) && $(PYTHON) -m venv $$scratch && $$scratch/bin/pip install --quiet -e ".[dev,browser,celery,postgres,s3,servers]" \
		&& $$scratch/bin/pip list --format=freeze --exclude-editable --exclude pip > constraints.txt && rm -r $$scratch
