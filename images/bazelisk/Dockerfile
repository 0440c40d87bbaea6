# bazelisk alone, built from its checksummed Go module, for images/bazel to copy.
ARG GO_IMAGE=golang:1.26

FROM ${GO_IMAGE} AS build
# images/bazel/bazel-in-job relies on the layout of this version's downloads.
ARG BAZELISK_VERSION=v1.29.0
RUN CGO_ENABLED=0 GOBIN=/ go install -trimpath -ldflags '-s -w' "github.com/bazelbuild/bazelisk@${BAZELISK_VERSION}"

FROM scratch
COPY --from=build /bazelisk /bazelisk
