# Runs each build and test in a container of its own, by giving the workbench the host's Docker socket.
# Whoever controls the workbench then has root on the host. Read docs/containers.md first.
services:
  workbench:
    environment:
      REPOPILOT_SANDBOX: docker
    group_add:
      - ${DOCKER_GID:?set it to the id of the group that owns the Docker socket}
    volumes:
      - type: bind
        source: ${DOCKER_SOCKET:-/var/run/docker.sock}
        target: /var/run/docker.sock
