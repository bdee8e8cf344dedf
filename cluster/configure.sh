#!/usr/bin/env bash
# Makes a cluster's settings, with secrets of its own. Run it once.
#   cluster/configure.sh HEAD [SERVICES]
# HEAD and SERVICES are the addresses, on the lab's network, of Ray's head and of the machine with MLflow and S3.
set -euo pipefail

head=${1:?usage: configure.sh HEAD [SERVICES]}
services=${2:-$head}
folder=${GBRAY_CONFIG:-$HOME/.config/gbray}

fail() { echo "$1" >&2; exit 2; }
secret() { od -An -tx1 -N32 /dev/urandom | tr -d ' \n'; }

[[ $head$services =~ ^[A-Za-z0-9.-]+$ ]] || fail "Give each machine as an IPv4 address or a host name."
[ ! -e "$folder/node.env" ] || fail "$folder/node.env exists. New secrets would lock you out of the cluster's data."

umask 077
mkdir -p "$folder"
cat > "$folder/node.env" <<END
GBRAY_HEAD=$head
GBRAY_SERVICES=$services
GBRAY_STORAGE=s3://gbray/store
GBRAY_API_KEY=$(secret)
RAY_AUTH_TOKEN=$(secret)
MLFLOW_TRACKING_URI=http://$services:5000
MLFLOW_TRACKING_USERNAME=gbray
MLFLOW_TRACKING_PASSWORD=$(secret)
AWS_ENDPOINT_URL=http://$services:8333
AWS_ACCESS_KEY_ID=gbray-$(secret | cut -c1-12)
AWS_SECRET_ACCESS_KEY=$(secret)
AWS_DEFAULT_REGION=us-east-1
AWS_EC2_METADATA_DISABLED=true
END
cat > "$folder/services.env" <<END
POSTGRES_PASSWORD=$(secret)
MLFLOW_FLASK_SERVER_SECRET_KEY=$(secret)
END
echo "Wrote node.env, which every machine needs, and services.env, for $services alone, in $folder."
