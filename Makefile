export STEPSHIM_LAB_CACHE ?= /var/cache/stepshim-lab

# Go compiles as the caller, and only what it built runs as root, so the caller's caches stay theirs.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
AS_ROOT = -exec '$(SUDO) env "PATH=$(PATH)" "GOMODCACHE=$(shell go env GOMODCACHE)" \
	"STEPSHIM_LAB_CACHE=$(STEPSHIM_LAB_CACHE)" "STEPSHIM_TEST_BIN=$(CURDIR)/bin" \
	"STEPSHIM_TEST_DOCKER=$(STEPSHIM_TEST_DOCKER)"'
SCRIPTS = $(sort $(shell git ls-files '*.sh'; git grep -InE '^.!.*[/ ](ba|da)?sh( |$$)' | awk -F: '$$2 == 1 { print $$1 }'))

# What needs a program that only conda-forge supplies: GitHub's runner, Bazel, the language toolchains, act and GoReleaser.
CONDA_PACKAGES = stepshim/test/compare stepshim/test/endings stepshim/test/bazel stepshim/test/caches stepshim/test/entrypoint stepshim/test/hub stepshim/test/contained
CONDA_TESTS = '^Test(Act|Release)$$'
# These start first, so that none of them runs on alone at the end.
SLOWEST = stepshim/test/github stepshim/test/job stepshim/test/runtime
# -count=1, since Go's test cache cannot see that the binaries under test have changed.
GO_TEST = go test $(AS_ROOT) -count=1 -timeout 30m

.PHONY: build images release test test-conda test-docker-26 test-compare test-kubernetes test-hosts lint demo demo-bazel bench soak

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -buildid=' -o bin/ ./cmd/...

# On your own Docker engine. BAZEL_VERSION=7.7.1 bakes that release in.
images:
	docker build -t stepshim --build-arg VERSION=$(shell git describe --tags --always --dirty) .
	docker build -t stepshim-base images/base
	docker build -t stepshim-bazelisk images/bazelisk
	docker build -t stepshim-bazel --build-arg BAZEL_VERSION=$(BAZEL_VERSION) images/bazel

# A tagged commit gets its tag's version, and any other a snapshot's. Nothing is published.
release:
	@test/setup.sh release
	$(STEPSHIM_LAB_CACHE)/goreleaser/bin/goreleaser release --clean --skip=publish \
		$(if $(shell git tag --points-at HEAD),,--snapshot)

test: build
	@test/setup.sh test
	@$(GO_TEST) -skip $(CONDA_TESTS) $(ARGS) $(SLOWEST) $(filter-out $(CONDA_PACKAGES) %/kubernetes,$(shell go list ./...))
	@echo 'Passed. The tests that need programs from conda-forge are in "make test-conda".'

test-conda: build
	@test/setup.sh conda
	@$(GO_TEST) $(ARGS) $(CONDA_PACKAGES)
	@$(GO_TEST) -run $(CONDA_TESTS) $(ARGS) ./test/release ./test/runtime

test-docker-26: STEPSHIM_TEST_DOCKER = 26
test-docker-26: build
	@test/setup.sh test
	@$(GO_TEST) -skip $(CONDA_TESTS) $(ARGS) ./test/github ./test/hostjob ./test/runtime

# ARGS='-run TestSequences -sequences 300 -seed 7000' runs longer sequences instead.
test-compare: build
	@test/setup.sh conda
	@$(GO_TEST) ./test/compare -timeout 0 -all-pairs $(ARGS)

test-kubernetes: build
	@test/setup.sh kubernetes
	@$(GO_TEST) $(ARGS) ./test/kubernetes

# ARGS=arm64 does without the other machines' disks.
test-hosts: release
	@test/setup.sh $(if $(filter-out arm64,$(or $(ARGS),all)),hosts,arm64)
	@go run ./test/hosts $(ARGS)

lint:
	@test/setup.sh lint
	$(STEPSHIM_LAB_CACHE)/golangci-lint/bin/golangci-lint run ./...
	go vet ./...
	GOARCH=arm64 go vet ./...
	shellcheck $(SCRIPTS)

# ARGS=namespaces shows the fallback where an engine could be had.
demo: build
	@if [ -z '$(ARGS)' ] && test/setup.sh demo && go run $(AS_ROOT) ./test/demo probe >/dev/null 2>&1; \
	then go run $(AS_ROOT) ./test/demo engine; else go run ./test/demo namespaces bin/stepshim; fi

demo-bazel: build
	@test/setup.sh bazel
	@go run $(AS_ROOT) ./test/demo bazel $(ARGS)

bench soak: build
	@test/setup.sh test $(if $(filter bench,$@),conda)
	@go run $(AS_ROOT) ./test/$@ $(ARGS)
