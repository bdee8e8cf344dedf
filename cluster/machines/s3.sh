#!/usr/bin/env bash
# An S3 store (SeaweedFS) with the bucket `gbray`. Arguments go to `weed server`.
# shellcheck source=cluster/machines/common.sh
. "$(dirname "$0")/common.sh"
load node.env AWS_SECRET_ACCESS_KEY

trap 'kill $(jobs -p) 2> /dev/null; wait' EXIT
mkdir -p "$state/s3"

# Only its S3 port asks for the keys. So all of it stays on loopback, and socat passes that one port on.
weed server -dir="$state/s3" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
    -master.volumeSizeLimitMB=1024 -volume.max=10000 -volume.minFreeSpace=0 -volume.port=9334 \
    -s3 -s3.port=9335 -s3.port.iceberg=0 "$@" &
wait_for 127.0.0.1 9335
AWS_ENDPOINT_URL=http://127.0.0.1:9335 "$(dirname "$0")/bucket.sh"
socat TCP-LISTEN:8333,fork,reuseaddr,nodelay,backlog=128 TCP:127.0.0.1:9335,nodelay &
wait -n
exit 1
