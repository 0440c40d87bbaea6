# A runner that uses the host's engine. Give it the group of the engine's socket, and a
# just-in-time configuration from GitHub's API:
#
#   export DOCKER_GID=$(stat -c %g /var/run/docker.sock) ACTIONS_RUNNER_INPUT_JITCONFIG=...
#   docker compose run --rm runner
services:
  runner:
    image: stepshim-runner
    init: true
    network_mode: host # so that steps reach the ports of their services
    group_add: ["${DOCKER_GID:?}"]
    environment: [ACTIONS_RUNNER_INPUT_JITCONFIG]
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - /home/runner/_work:/home/runner/_work
    depends_on:
      prepare: {condition: service_completed_successfully}

  # The runner has the engine mount its work folder and externals by their own paths.
  prepare:
    image: stepshim-runner
    user: root
    network_mode: none
    volumes: ["/home/runner:/host"]
    command: sh -ec 'cp -Ru externals /host/; install -d -o runner -g runner /host/_work'
