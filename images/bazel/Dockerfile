# A job image in which `bazel build //...` works with no flags, as any user.
# `make images` builds it, with the two images that it starts from.
ARG BASE_IMAGE=stepshim-base
ARG BAZELISK_IMAGE=stepshim-bazelisk

FROM ${BAZELISK_IMAGE} AS bazelisk

FROM ${BASE_IMAGE}
# What downloads and the common rule sets need. Empty skips apt.
ARG PACKAGES="ca-certificates g++ git python3 unzip zip"
RUN if [ -n "$PACKAGES" ]; then \
      apt-get update && apt-get install -y --no-install-recommends $PACKAGES && rm -rf /var/lib/apt/lists/*; \
    fi

COPY --from=bazelisk /bazelisk /usr/local/libexec/bazelisk
COPY bazel-in-job /usr/local/libexec/
COPY bazel /usr/local/bin/
COPY bazel.bazelrc /etc/

# A release to bake in, for hosts with no internet, and optionally a mirror and
# a checksum for it. Only the download is baked: an install base would expire,
# since Bazel wants its files dated nine years ahead.
ARG BAZEL_VERSION=""
ARG BAZELISK_BASE_URL=""
ARG BAZELISK_VERIFY_SHA256=""
RUN install -d -m 1777 /cache && ln -s bazel /usr/local/bin/bazelisk && \
    if [ -n "$BAZEL_VERSION" ]; then \
      BAZELISK_HOME=/opt/bazelisk USE_BAZEL_VERSION="$BAZEL_VERSION" /usr/local/libexec/bazelisk --print_env >/dev/null && \
      cd /opt/bazelisk/downloads/metadata && \
      { [ -d bazelbuild ] || mv ./* bazelbuild; } && \
      chmod -R a+rX /opt/bazelisk; \
    fi

ENV STEPSHIM_CACHE=/cache USE_BAZEL_FALLBACK_VERSION=silent:${BAZEL_VERSION}
