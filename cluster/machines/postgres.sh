#!/usr/bin/env bash
# MLflow's database, on loopback. Arguments go to `postgres`.
# shellcheck source=cluster/machines/common.sh
. "$(dirname "$0")/common.sh"
load services.env POSTGRES_PASSWORD

# Debian keeps the server's programs off PATH.
for folder in /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done

data=$state/postgres
mkdir -p "$data"
owner=()
if [ "$(id -u)" = 0 ]; then
    # PostgreSQL refuses to run as root.
    chmod o+x "$state"
    chown postgres: "$data"
    owner=(setpriv --reuid=postgres --regid=postgres --clear-groups)
fi
cd "$data"

if [ ! -e PG_VERSION ]; then
    "${owner[@]}" initdb --pgdata="$data" --username=mlflow --auth-host=scram-sha-256 --auth-local=reject \
        --encoding=UTF8 --no-locale
    "${owner[@]}" postgres --single -D "$data" postgres > /dev/null <<END
CREATE DATABASE mlflow
ALTER ROLE mlflow PASSWORD '$POSTGRES_PASSWORD'
END
fi
exec "${owner[@]}" postgres -D "$data" -c listen_addresses=127.0.0.1 -c unix_socket_directories= "$@"
