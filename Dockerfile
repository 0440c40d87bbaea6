# The shim alone, for other images to copy:
#
#   docker build -t stepshim .
#
#   COPY --from=stepshim /stepshim /usr/local/bin/stepshim
#   ENTRYPOINT ["stepshim", "--"]
ARG GO_IMAGE=golang:1.26

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY cmd/stepshim cmd/stepshim
COPY shim shim
# No `go mod download`: it would also fetch the host tool's modules.
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -buildid=' -o /stepshim ./cmd/stepshim

FROM scratch
COPY --from=build /stepshim /stepshim
ENTRYPOINT ["/stepshim"]
