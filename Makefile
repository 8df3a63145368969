PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install run test test-stacks test-slow test-external test-browser test-long test-containers lint format protos check-protos chaos bench fuzz pins test-typescript

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("Sendy needs Python 3.11 or newer" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[local,dev]'
	$(BIN)/python -m compileall -q cli clients/python common deploy protos/generated services
	touch $@

run: install
	@exec $(BIN)/sendy dev $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow and not external and not browser' $(ARGS)

test-slow: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'slow and not external and not browser' $(ARGS)

test-external: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'external and not browser' $(ARGS)

test-browser: install
	$(BIN)/pytest -m browser $(ARGS)

# These start stacks or whole sites of their own, which takes too long for CI.
OWN_STACKS := $(addprefix tests/deploy/test_,console_tls.py database_urls.py local_stack.py one_machine.py production.py \
	restore.py restore_of_a_release.py rotation.py upgrade.py wheel.py) \
	$(addprefix tests/dispatcher/test_,open_files.py postfix.py provider_webhooks.py providers.py ses.py) \
	$(addprefix tests/system/test_,chaos.py routine_operations.py) tests/intake/jobs/test_model.py
LONG := --numprocesses 2 --dist loadfile -m 'slow or external or browser'

# These two cover the three above between them.
test-long: install
	$(BIN)/pytest $(LONG) $(addprefix --ignore=,$(OWN_STACKS)) $(ARGS)

test-stacks: install
	$(BIN)/pytest $(LONG) $(OWN_STACKS) $(ARGS)

test-typescript:
	cd clients/typescript && npm ci --ignore-scripts && npm run lint && npm test

# Outside CI, and as root: CONTRIBUTING.md says what it needs.
test-containers: install
	$(BIN)/pytest tests/containers/check_*.py $(ARGS)

lint: install check-protos
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet

protos: install
	$(BIN)/python protos/generate.py protos/generated

check-protos: install
	PATH="$(CURDIR)/$(BIN):$$PATH" protos/check

chaos: install
	$(BIN)/python -m chaos $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python atheris
	$(BIN)/python -m tests.fuzz $(ARGS)

pins:
	$(BIN)/uv pip compile --quiet --all-extras --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --output-file constraints.txt
