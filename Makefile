.PHONY: build test lint ci bench profile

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

# The compiler optimises the command for this profile, which is worth taking again after a change to the hot path.
profile:
	CGO_ENABLED=0 go test -trimpath -run '^$$' -bench Read -benchtime 8s -o build/ -cpuprofile cmd/mcptap/default.pgo ./internal/packets
