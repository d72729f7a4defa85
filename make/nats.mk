.PHONY: brokers-up brokers-down

brokers-up: ## Start NATS on 127.0.0.1:14222 and Kafka on 127.0.0.1:19092, and leave them running
	go run ./conformance/cmd/brokers up

brokers-down: ## Stop those servers and delete their data
	go run ./conformance/cmd/brokers down
