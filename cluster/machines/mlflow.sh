#!/usr/bin/env bash
# MLflow's server behind its login, with runs in PostgreSQL and files on S3. Arguments go to `mlflow server`.
# shellcheck source=cluster/machines/common.sh
. "$(dirname "$0")/common.sh"
load services.env POSTGRES_PASSWORD

database_host=${POSTGRES_HOST:-127.0.0.1}
database=postgresql+psycopg2://mlflow@$database_host/mlflow
mkdir -p "$state"
cat > "$state/mlflow-login.ini" <<END
[mlflow]
database_uri = $database
default_permission = READ
auth_cache_ttl_seconds = 60
END

export PGPASSWORD=$POSTGRES_PASSWORD MLFLOW_AUTH_CONFIG_PATH=$state/mlflow-login.ini
export MLFLOW_AUTH_ADMIN_USERNAME=$MLFLOW_TRACKING_USERNAME MLFLOW_AUTH_ADMIN_PASSWORD=$MLFLOW_TRACKING_PASSWORD
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_ENABLE_AI_GATEWAY=false
unset MLFLOW_TRACKING_URI

wait_for "$database_host" 5432
exec mlflow server --app-name=basic-auth --host=0.0.0.0 --port=5000 --workers=2 \
    --allowed-hosts="$GBRAY_SERVICES:5000,mlflow:5000,localhost:*,127.0.0.1:*" \
    --cors-allowed-origins="http://$GBRAY_SERVICES:5000" \
    --backend-store-uri="$database" --artifacts-destination=s3://gbray/mlflow "$@"
