.PHONY: bench bench-tools chaos

bench: bench-tools ## Measure against Knative's InMemoryChannel (BENCH="-list", "-short -cases 1k -backends kafka")
	BACKSTOP_BINARY='$(CURDIR)/bin/backstop' bin/bench $(BENCH)

bench-tools: build
	go build -o bin/bench ./conformance/bench
	go build -o bin/bench-knative ./conformance/bench/knative

chaos: build ## Run faults against three-node NATS and Kafka clusters (CHAOS="-backends kafka -seed 7", "-soak 20m")
	go build -o bin/chaos ./conformance/chaos
	BACKSTOP_BINARY='$(CURDIR)/bin/backstop' bin/chaos $(CHAOS)
