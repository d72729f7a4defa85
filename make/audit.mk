.PHONY: test-race test-short-race cover

# These targets also instrument the backstop binary that the tests start.
AUDIT := $(CURDIR)/bin/audit
PRODUCT := backstop.dev/shared/...,backstop.dev/inmemory/...,backstop.dev/natsjetstream/...,backstop.dev/kafka/...,backstop.dev/cmd/...

test-race: RACE_FLAGS := -p 1 -timeout 60m
test-race: test-tools ## Run every test under the race detector; this needs a C compiler
test-short-race: RACE_FLAGS := -short -parallel 6 -timeout 20m
test-short-race: ## Run the tests that need no server under the race detector

# A race in a child process fails no test, so any report file fails the target.
test-race test-short-race: export CGO_ENABLED := 1
test-race test-short-race:
	rm -rf '$(AUDIT)/race'
	go build -race -o '$(AUDIT)/race/backstop' ./cmd/backstop
	BACKSTOP_BINARY='$(AUDIT)/race/backstop' GORACE='log_path=$(AUDIT)/race/report' go test -race -count=1 $(RACE_FLAGS) $(PACKAGES); \
	status=$$?; ! cat '$(AUDIT)'/race/report.* 2>/dev/null && exit $$status

cover: test-tools ## Run every test, and give each module's coverage
	rm -rf '$(AUDIT)/cover' && mkdir -p '$(AUDIT)/cover/counts'
	go build -cover -coverpkg '$(PRODUCT)' -o '$(AUDIT)/cover/backstop' ./cmd/backstop
	BACKSTOP_BINARY='$(AUDIT)/cover/backstop' go test -p 1 -count=1 -timeout 30m -coverpkg '$(PRODUCT)' \
		-exec 'env GOCOVERDIR=$(AUDIT)/cover/counts' $(PACKAGES) -args -test.gocoverdir='$(AUDIT)/cover/counts'
	go tool covdata textfmt -i '$(AUDIT)/cover/counts' -o '$(AUDIT)/cover/profile'
	awk -f make/coverage.awk '$(AUDIT)/cover/profile' | sort
