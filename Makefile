PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
NODE_MODULES := frontend/node_modules/.package-lock.json

# Tests that start a server or a command find this checkout's own.
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests start hundreds of interpreters, each of which would otherwise compile every import again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo run test lint lint-page page run-tests test-python coverage test-page test-services lock

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/repopilot demo

run: $(INSTALLED) $(NODE_MODULES)
	npm --prefix frontend run build
	$(BIN)/repopilot serve

# The linters run beside the tests, at the lowest priority, so they take the time in which a core would be idle.
test: $(INSTALLED) $(NODE_MODULES)
	$(MAKE) --jobs 3 run-tests lint lint-page NICE="nice -n 19"

run-tests:
	$(MAKE) page
	$(MAKE) test-python
	$(MAKE) test-page

lint: $(INSTALLED)
	$(NICE) $(BIN)/ruff format --check .
	$(NICE) $(BIN)/ruff check .
	$(NICE) $(BIN)/mypy
	$(NICE) $(BIN)/lint-imports

lint-page: $(INSTALLED) $(NODE_MODULES)
	$(NICE) npm --prefix frontend run lint

page: $(NODE_MODULES)
	npm --prefix frontend test
	npm --prefix frontend run build

test-python: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

coverage: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --cov --cov-report term:skip-covered

# Drives the page that `make page` built.
test-page: $(INSTALLED) $(NODE_MODULES)
	@if [ -n "$$CI" ] || command -v "$${CHROMIUM:-chromium}" >/dev/null; then npm --prefix frontend run e2e; \
	else echo "The browser tests were skipped: install Chromium, or set CHROMIUM to its path."; fi

# Needs Docker at DOCKER_HOST and Ollama at OLLAMA_HOST; see CONTRIBUTING.md.
test-services: $(INSTALLED) $(NODE_MODULES)
	$(BIN)/pytest -m services
	npm --prefix frontend run build
	npm --prefix frontend run e2e:services

lock: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock pyproject.toml

$(INSTALLED): pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
	REPOPILOT_SKIP_PAGE=1 $(BIN)/uv pip install --python .venv --constraint requirements.lock --editable '.[dev]'
	touch $@

$(NODE_MODULES): frontend/package-lock.json
	npm --prefix frontend ci
