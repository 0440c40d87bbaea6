# GitHub's runner with stepshim, for Compose or Kubernetes. After `make build`:
#
#   docker build -t stepshim-runner --build-arg RUNNER_IMAGE=YOUR_RUNNER_IMAGE -f images/runner/Dockerfile bin
#
# As GitHub's own image does, RUNNER_IMAGE must have a docker client, a user named runner,
# and the runner in that user's working directory, /home/runner.
ARG RUNNER_IMAGE
FROM ${RUNNER_IMAGE}
COPY stepshim stepshimctl /usr/local/bin/
# The install runs at each start, since it also cleans up after the last runner.
CMD ["sh", "-c", "stepshimctl install github . && exec ./run.sh"]
