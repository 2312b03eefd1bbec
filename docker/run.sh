#!/usr/bin/env bash
# usage: docker/run.sh orin|pi|workstation ARGUMENT...
# Runs `edgetrack ARGUMENT...` in the image named edgetrack, with the current folder as its own.
set -euo pipefail
shopt -s nullglob
# On the host's network, the preview's loopback address is the host's own.
flags=(--rm --init --network host --volume "$PWD:/data" --env EDGETRACK_BOARD)
if [ -t 0 ] && [ -t 1 ]; then flags+=(--interactive --tty); fi

lend() {
  for path in "$@"; do
    if [ -e "$path" ]; then flags+=(--volume "$path:$path:ro"); fi
  done
}

case ${1:-} in
  orin)
    # The named volume keeps the engines. Docker hides the device tree unless told otherwise.
    flags+=(--runtime nvidia --volume edgetrack-cache:/cache --security-opt systempaths=unconfined)
    for node in /dev/video*; do flags+=(--device "$node"); done
    lend /tmp/argus_socket /etc/nv_tegra_release /usr/bin/tegrastats /sys/kernel/debug
    ;;
  pi)
    # libcamera opens many nodes, and no smaller set of rights is known to be enough.
    flags+=(--privileged --tmpfs /dev/shm:exec)
    lend /run/udev
    ;;
  workstation) flags+=(--user "$(id -u):$(id -g)") ;;
  *)
    echo "usage: $0 orin|pi|workstation ARGUMENT..." >&2
    exit 2
    ;;
esac
exec docker run "${flags[@]}" edgetrack "${@:2}"
