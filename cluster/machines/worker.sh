#!/usr/bin/env bash
# A Ray worker with all of this machine's CPUs and GPUs. Arguments go to `ray start`, as in --num-gpus=2.
# shellcheck source=cluster/machines/common.sh
. "$(dirname "$0")/common.sh"

trap 'kill $(jobs -p) 2> /dev/null; wait; exit' INT TERM

# Ray ends when it loses its head, and a restarted head knows no worker, so this joins again and again.
while true; do
    wait_for "$GBRAY_HEAD" 6379
    ray start --block --address="$GBRAY_HEAD:6379" --node-ip-address="$(address_towards "$GBRAY_HEAD")" \
        "${agent_ports[@]}" "$@" &
    wait $! || sleep 1
done
