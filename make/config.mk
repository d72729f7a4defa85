.PHONY: run

run: build ## Watch a failing subscriber being retried on a capped schedule
	@examples/demo/run.sh bin/backstop
