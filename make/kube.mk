IMAGE ?= localhost/backstop:dev
IMAGE_ARCH ?= $(shell go env GOARCH)
# The authorities that the image trusts for HTTPS subscribers.
CA_BUNDLE ?= $(firstword $(wildcard /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem))

.PHONY: generate image test-kubernetes

generate: ## Write the deep-copy methods and deploy/ from the resource types
	go tool controller-gen object paths=backstop.dev/shared/apis paths=backstop.dev/shared/filter
	go run ./cmd/backstop/deploygen

image: ## Build the container image IMAGE, from scratch
	@test -f '$(CA_BUNDLE)' || { echo 'set CA_BUNDLE to a PEM file of the authorities to trust' >&2; exit 1; }
	GOOS=linux GOARCH=$(IMAGE_ARCH) go build -ldflags '-s -w $(LDFLAGS)' -o bin/image/backstop ./cmd/backstop
	install -m 644 '$(CA_BUNDLE)' bin/image/ca-certificates.crt
	chmod 755 bin/image/backstop
	docker build --platform linux/$(IMAGE_ARCH) --tag '$(IMAGE)' --file deploy/Dockerfile bin/image

test-kubernetes: build ## Run deploy/ on a real API server
	BACKSTOP_BINARY='$(CURDIR)/bin/backstop' go test -count=1 -timeout 20m ./conformance/kubernetes
