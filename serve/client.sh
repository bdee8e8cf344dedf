#!/usr/bin/env bash
# Prints a model's prediction for an image, and writes its explanation to overlay.png.
# Usage: [GBRAY_URL=...] [GBRAY_API_KEY=...] serve/client.sh MODEL IMAGE [MASK]
set -euo pipefail
url="${GBRAY_URL:-http://127.0.0.1:8000}/v1/models/${1// /%20}"

# The key and the files go by descriptors, which keeps them and their names out of `ps` and of curl's own syntax.
post() {
    curl --silent --show-error --fail-with-body --header @<(echo "Authorization: Bearer ${GBRAY_API_KEY:-}") \
        --form image=@/dev/fd/3 ${mask:+--form mask=@/dev/fd/4} "$@" 3<"$image" 4<"${mask:-/dev/null}"
}

image="$2" mask="${3:-}"
post "$url/predict"
echo
post --header "Accept: image/png" --output overlay.png "$url/explain"
