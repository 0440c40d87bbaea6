export STEPSHIM_LAB_CACHE ?= /var/cache/stepshim-lab

# Go compiles as the caller, and only what it built runs as root, so the caller's caches stay theirs.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
AS_ROOT = -exec '$(SUDO) env "PATH=$(PATH)" "GOMODCACHE=$(shell go env GOMODCACHE)" \
	"STEPSHIM_LAB_CACHE=$(STEPSHIM_LAB_CACHE)" "STEPSHIM_TEST_BIN=$(CURDIR)/bin"'
SCRIPTS = $(sort $(shell git ls-files '*.sh'; git grep -InE '^.!.*[/ ](ba|da)?sh( |$$)' | awk -F: '$$2 == 1 { print $$1 }'))

.PHONY: build test lint demo demo-bazel bench soak

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -buildid=' -o bin/ ./cmd/...

# -count=1, since Go's test cache cannot see that the binaries under test have changed.
test: build
	@test/setup.sh test
	@go test $(AS_ROOT) -count=1 -timeout 30m $(ARGS) ./...

lint:
	@test/setup.sh lint
	$(STEPSHIM_LAB_CACHE)/golangci-lint/bin/golangci-lint run ./...
	go vet ./...
	GOARCH=arm64 go vet ./...
	shellcheck $(SCRIPTS)

demo: build
	@test/setup.sh demo
	@go run $(AS_ROOT) ./test/demo $(ARGS)

demo-bazel: build
	@test/setup.sh bazel
	@go run $(AS_ROOT) ./test/demo bazel $(ARGS)

bench soak: build
	@test/setup.sh test
	@go run $(AS_ROOT) ./test/$@ $(ARGS)
