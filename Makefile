.PHONY: build test lint ci bench

build:
	CGO_ENABLED=0 go build -trimpath -o mcptap ./cmd/mcptap

test:
	go test ./...

lint:
	golangci-lint run ./...

ci:
	.ci/run

bench: build
	go run ./cmd/bench
