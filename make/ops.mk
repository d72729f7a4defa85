.PHONY: dist vulncheck

GOVULNCHECK_VERSION := v1.11.0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist

dist: ## Build archives for PLATFORMS, with checksums and the rendered manifests
	make/dist.sh '$(DIST)' '$(VERSION)' $(PLATFORMS)

vulncheck: ## Look for known vulnerabilities; this needs the Go vulnerability database
	GOBIN='$(CURDIR)/bin' go install golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION)
	cd cmd/backstop && '$(CURDIR)/bin/govulncheck' .
