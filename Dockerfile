# The shim alone, for other images to copy:
#
#   docker build -t stepshim .
#
#   COPY --from=stepshim /stepshim /usr/local/bin/stepshim
#   ENTRYPOINT ["stepshim", "--"]
#   CMD ["bash"]
#
# ENTRYPOINT erases the base image's CMD, so the last line repeats it.
ARG GO_IMAGE=golang:1.26

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
# By default the version is the commit. The build has git's references, but no git.
ARG VERSION
# No `go mod download`: it would also fetch the host tool's modules.
RUN head=$(cat .git/HEAD 2>/dev/null); ref=${head#ref: }; \
    commit=$({ cat ".git/$ref" || grep " $ref\$" .git/packed-refs || echo "$head" | grep -v ref:; } 2>/dev/null | cut -c1-12); \
    CGO_ENABLED=0 go build -trimpath -buildvcs=false -o /stepshim \
      -ldflags "-s -w -buildid= -X stepshim/shim/version.Version=${VERSION:-$commit}" ./cmd/stepshim

FROM scratch
COPY --from=build /stepshim /stepshim
# A pod with runAsNonRoot starts only an image whose user is a number.
USER 65534:65534
ENTRYPOINT ["/stepshim"]
