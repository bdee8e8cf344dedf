# shellcheck shell=bash
# What the scripts in this folder share. Secrets travel in the environment, as arguments show in `ps`.
set -euo pipefail
umask 077

config=${GBRAY_CONFIG:-$HOME/.config/gbray}
# shellcheck disable=SC2034
state=${GBRAY_STATE:-$HOME/.local/share/gbray}

# A container has its settings in the environment, and no file.
load() {
    set -a
    # shellcheck disable=SC1090
    [ ! -e "$config/$1" ] || . "$config/$1"
    set +a
    [ -n "${!2:-}" ] || { echo "$2 is not set. Copy $1 from cluster/configure.sh to $config." >&2; exit 2; }
}

# This machine's address on the network that leads to a host.
address_towards() {
    python -c 'import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as probe:
    probe.connect((sys.argv[1], 9))
    print(probe.getsockname()[0])' "$1"
}

wait_for() {
    until (: < "/dev/tcp/$1/$2") 2> /dev/null; do sleep 1; done
}

# With ports that Ray picks itself, a node gives up unless its agents start within 15 s.
# shellcheck disable=SC2034
agent_ports=(--dashboard-agent-grpc-port=52366 --metrics-export-port=52367
    --runtime-env-agent-port=52368)

load node.env RAY_AUTH_TOKEN
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
# Beside another busy process, workers must neither yield their cores nor spin on them.
export RAY_worker_niceness=0 GOMP_SPINCOUNT=${GOMP_SPINCOUNT:-3000}
