.PHONY: check-toolchains lint-scripts test-tools

CONSOLE := shared/admin/console
SCRIPTS := conformance/operations/testdata
SCRIPT_PACKAGES := $(SCRIPTS)/node_modules/.package-lock.json $(SCRIPTS)/.venv/installed
PYTHON ?= python3

# It comes last, so that an installed program is preferred to a fetched one.
TEST_TOOLS := $(CURDIR)/bin/test-tools
export PATH := $(PATH):$(TEST_TOOLS)

lint: lint-scripts

lint-scripts: $(CONSOLE)/node_modules/.package-lock.json $(SCRIPT_PACKAGES)
	cd $(CONSOLE) && npm run --silent check
	cd $(SCRIPTS) && npx tsc && .venv/bin/mypy --strict --cache-dir .venv/mypy sdk.py

# Stale launchers go first, or they would count as installed programs.
test-tools: check-toolchains $(SCRIPT_PACKAGES) ## Fetch the servers, programs and packages that tests use; this needs no root
	rm -rf '$(TEST_TOOLS)'
	go run ./conformance/cmd/testtools '$(TEST_TOOLS)'

check-toolchains:
	@make/check-toolchains.sh '$(PYTHON)'

%/node_modules/.package-lock.json: %/package-lock.json | check-toolchains
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

$(SCRIPTS)/.venv/installed: $(SCRIPTS)/requirements.txt .python-version | check-toolchains
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
