PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint format browser sandbox

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --requirement requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: $(INSTALLED)
	FLYWHEEL_HOME=.flywheel-demo $(BIN)/flywheel demo $(ARGS)

test: $(INSTALLED) browser sandbox
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadfile $(ARGS)

# The browser tests use the system's Chromium, or else Playwright's own.
browser: $(INSTALLED)
	@command -v chromium >/dev/null || \
		if [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; \
		then apt-get update -qq && apt-get install -y -qq chromium; \
		else $(BIN)/playwright install chromium; fi

# Code and terminal cases run in bubblewrap.
sandbox:
	@command -v bwrap >/dev/null || \
		if [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ]; \
		then apt-get update -qq && apt-get install -y -qq bubblewrap; \
		else echo "The tests need bubblewrap. Install it, as with: sudo apt-get install bubblewrap" >&2; exit 1; fi

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
