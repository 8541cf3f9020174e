PYTHON ?= python3
BIN := .venv/bin
# The version that the tests are known to pass with. Users of the extra are not pinned.
TORCH ?= torch==2.13.0
# The tests start many processes, which should compile each module once, and only if it is used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo compare test test-lowest test-recipes lint bench docs redis databases

demo: .venv/installed
	$(BIN)/semcache demo

compare: .venv/installed
	$(BIN)/semcache compare --output build/compare --force

# Three workers keep two cores busy, as many tests wait for a server or a timer.
test: .venv/installed-dev redis databases
	bash tests/install_mcp_servers.sh
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

# The tests that need no extra, with each dependency at the lowest version that we declare.
# test_zones.py is left out too: the pandas that runs on that numpy can't read dateutil 4's zones.
LOWEST ?= .venv-lowest
CORE := $(addprefix tests/,api cli compatibility declaring evaluation flows freshness idempotency \
	keys operating semantic/index semantic/models/test_downloads.py stores support telemetry values) \
	$(addprefix --ignore tests/,evaluation/traces/test_exports.py evaluation/traces/test_sources.py \
	values/test_zones.py) -k 'not (blind_set and verifier) and not cannot_apply'
test-lowest: redis databases
	$(PYTHON) -m venv $(LOWEST)
	sed -n '/^dependencies/,/^]/s/ *"\([^>]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml > $(LOWEST)/pins
	$(LOWEST)/bin/pip install --quiet -c $(LOWEST)/pins -e ".[test]"
	$(LOWEST)/bin/pytest $(or $(ARGS),-n 2 $(CORE))

# The frameworks guide's recipes, each in an environment of its own, as their dependencies conflict.
RECIPES ?= .venv-recipes
FRAMEWORKS ?= llama-index-core google-adk crewai smolagents claude-agent-sdk
test-recipes:
	set -e; for package in $(FRAMEWORKS); do \
		$(PYTHON) -m venv $(RECIPES)/$$package; \
		$(RECIPES)/$$package/bin/pip install --quiet --no-compile -e . $$package pytest pytest-asyncio pytest-timeout; \
		$(RECIPES)/$$package/bin/pytest examples/recipes/test_$$(echo $$package | tr - _).py; \
	done

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/deptry .
	$(BIN)/lint-imports
	$(BIN)/mypy

# The timings that need no outside data. benchmarks/README.md lists the other scripts.
BENCHMARKS ?= speed.exact speed.semantic speed.proxy speed.redis_sizing
bench: .venv/installed-dev redis
	$(BIN)/pip install --quiet -e ".[bench]"
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

docs: .venv/installed
	$(BIN)/pip install --quiet -e ".[docs]"
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile "$(TORCH)" -e ".[dev]"
	touch $@ .venv/installed

redis:
	@if command -v redis-server >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq redis-server; \
	else echo "The Redis tests will be skipped. To run them: sudo apt-get install redis-server (or: brew install redis)"; fi

# The SQL classifier is checked against both. The tests start servers of their own.
DATABASES := postgresql mariadb-server-core mariadb-client-core
databases:
	@if (command -v initdb || ls /usr/lib/postgresql/*/bin/initdb) >/dev/null 2>&1 \
		&& (PATH="$$PATH:/usr/sbin"; command -v mariadbd && command -v my_print_defaults) >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
			--no-install-recommends --no-upgrade $(DATABASES); \
	else echo "The tests on real databases will be skipped. To run them: sudo apt-get install $(DATABASES) (or: brew install postgresql mariadb)"; fi
