#!/usr/bin/env bash
# Ray's head. It offers no CPU or GPU, so it runs drivers and no trial. Arguments go to `ray start`.
# shellcheck source=cluster/machines/common.sh
. "$(dirname "$0")/common.sh"

# Without this file, a head asks cloud metadata addresses where it runs.
[ -e ~/ray_bootstrap_config.yaml ] || echo '{}' > ~/ray_bootstrap_config.yaml

# The jobs API runs any command, and the token is not encrypted, so it stays on loopback for an SSH tunnel.
exec ray start --head --block --node-ip-address="$(address_towards "$GBRAY_HEAD")" --port=6379 \
    --dashboard-host=127.0.0.1 --num-cpus=0 --num-gpus=0 "${agent_ports[@]}" "$@"
