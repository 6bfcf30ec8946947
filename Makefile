PYTHON ?= python3
WORKERS ?= 3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Packages are installed uncompiled. Without a bytecode cache, each process of the tests would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint layers format browser sandbox nginx uwsgi

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: $(INSTALLED)
	FLYWHEEL_HOME=.flywheel-demo $(BIN)/flywheel demo $(ARGS)

test: $(INSTALLED) browser sandbox nginx uwsgi
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadfile --no-loadscope-reorder $(ARGS)

# The browser tests use the system's Chromium, or else Playwright's own.
browser:
	@command -v chromium >/dev/null || \
		if [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; \
		then apt-get update -qq && apt-get install -y -qq chromium; \
		else $(MAKE) install && $(BIN)/playwright install chromium; fi

# $(call need,PROGRAM,DEBIAN PACKAGES) installs a missing program as root on Debian, and otherwise says how to.
need = @PATH="$$PATH:/usr/sbin" command -v $(1) >/dev/null || \
	if [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ]; \
	then apt-get update -qq && apt-get install -y -qq --no-install-recommends $(2); \
	else echo "The tests need $(1). Install it, as with: sudo apt-get install $(2)" >&2; exit 1; fi

# Code and terminal cases run in bubblewrap, and some are in JavaScript.
sandbox:
	$(call need,bwrap,bubblewrap)
	$(call need,node,nodejs)

# Delivery is tested behind a real proxy, and in a real server that forks in C.
nginx:
	$(call need,nginx,nginx-light)

uwsgi:
	$(call need,uwsgi_python3,uwsgi-plugin-python3)

lint: $(INSTALLED) layers
	@# ruff bans importlib's imports by string, and cannot ban a builtin.
	@! grep -rn --include='*.py' --exclude-dir=sandbox '__import__(' flywheel connectors flows
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# connectors/, flows/ and taxonomy/ install inside flywheel/, and import-linter sees them only in a copy laid out that way.
layers: $(INSTALLED)
	tree=$$(mktemp -d) && trap 'rm -r "$$tree"' EXIT && cp -R flywheel "$$tree" && cp -R connectors flows taxonomy "$$tree/flywheel" && \
		cd "$$tree" && "$(abspath $(BIN))/lint-imports" --no-cache --config "$(CURDIR)/.importlinter"

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
