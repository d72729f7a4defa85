# One set of build flags for every target, so that they all share Go's cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false

MODULES := $(shell go list -m -f '{{.Dir}}')
GOLANGCI_LINT_VERSION := v2.16.0
GOLANGCI_LINT ?= $(shell command -v golangci-lint || echo $(CURDIR)/bin/golangci-lint)
PREFIX ?= /usr/local
PACKAGES ?= backstop.dev/...

.DEFAULT_GOAL := help
.PHONY: help build install test test-short lint lint-go tidy

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{printf "  %-16s %s\n", $$1, $$2}'

build: ## Build bin/backstop
	go build -ldflags '-s -w $(LDFLAGS)' -o bin/backstop ./cmd/backstop

install: build ## Install backstop under PREFIX
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/backstop '$(DESTDIR)$(PREFIX)/bin/backstop'

# Packages run one at a time: several start servers of their own, and time retries.
test: test-tools build ## Run every test, against real servers (PACKAGES=./conformance/kafka)
	BACKSTOP_BINARY='$(CURDIR)/bin/backstop' go test -p 1 -count=1 -timeout 30m $(PACKAGES)

# Most of these tests wait for a timer, so more run at once than there are processors.
test-short: build ## Run the tests that need no server
	BACKSTOP_BINARY='$(CURDIR)/bin/backstop' go test -short -parallel 6 -timeout 10m $(PACKAGES)

lint: lint-go ## Run every linter

lint-go: $(GOLANGCI_LINT)
	go vet backstop.dev/...
	$(GOLANGCI_LINT) run --allow-parallel-runners $(addsuffix /...,$(MODULES))

$(CURDIR)/bin/golangci-lint:
	GOBIN='$(CURDIR)/bin' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

tidy: ## Tidy every module
	for module in $(MODULES); do (cd "$$module" && GOWORK=off go mod tidy) || exit 1; done

-include make/*.mk
