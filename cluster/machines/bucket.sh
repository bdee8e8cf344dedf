#!/usr/bin/env bash
# Makes the bucket `gbray`, once the S3 store at AWS_ENDPOINT_URL answers. s3.sh and Compose call it.
set -euo pipefail

AWS_RETRY_MODE=standard AWS_MAX_ATTEMPTS=20 exec python - <<END
import boto3
s3 = boto3.client("s3")
if "gbray" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
    s3.create_bucket(Bucket="gbray")
END
