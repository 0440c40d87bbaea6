# A job image with the shim as its PID 1, also in a GitHub job container:
#
#   docker build -t stepshim .
#   docker build -t stepshim-base images/base
ARG SHIM_IMAGE=stepshim
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${SHIM_IMAGE} AS shim

FROM ${BASE_IMAGE}
COPY --from=shim /stepshim /usr/local/bin/stepshim
COPY tail /usr/local/bin/tail
ENTRYPOINT ["stepshim", "--"]
CMD ["/bin/sh"]
