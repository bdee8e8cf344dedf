"""Requests to S3, whose failures get the types that a local disk's have."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from gbray.core.storage.outages import OutageError, outlast

_SECONDS_TO_CONNECT = 2
_SECONDS_OF_SILENCE = 30
_SECONDS_OF_ERRORS = 60
_LIKE_A_DISK = {403: PermissionError, 404: FileNotFoundError, 412: FileExistsError}
# 409 is a conditional write that met another in flight, which may yet fail.
_PASSING = (408, 409, 429, 502, 503, 504)


def request(operation: str, uri: str, admit: Callable[[int], None] | None = None, **options: Any) -> dict[str, Any]:
    """boto3's answer for one object, with any body read, once `admit` has seen its size."""
    bucket, key = _split(uri)

    def send() -> dict[str, Any]:
        with _translated(writes=operation in ("put_object", "copy_object")):
            answer = getattr(_client(), operation)(Bucket=bucket, Key=key, **options)
            if admit:
                admit(answer["ContentLength"])
            return answer | ({"Body": answer["Body"].read()} if "Body" in answer else {})

    return outlast(send)


def objects(folder: str) -> list[tuple[str, int, float]]:
    """The name below the folder, the size and the time of each object."""
    bucket, prefix = _split(folder + "/")

    def send() -> list[dict[str, Any]]:
        with _translated(writes=False):
            pages = _client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
            return [item for page in pages for item in page.get("Contents", []) if not item["Key"].endswith("/")]

    return [
        (item["Key"].removeprefix(prefix), item["Size"], item["LastModified"].timestamp()) for item in outlast(send)
    ]


@cache
def _client() -> Any:
    import boto3
    from botocore.config import Config

    # With boto3's defaults, a dead address takes five minutes to fail.
    retries: Any = {"mode": "standard", "total_max_attempts": 2}
    config = Config(connect_timeout=_SECONDS_TO_CONNECT, read_timeout=_SECONDS_OF_SILENCE, retries=retries)
    return boto3.session.Session().client("s3", config=config)


def _split(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key


@contextmanager
def _translated(writes: bool) -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if status in _PASSING:
            raise OutageError("S3", f"S3 is not available: {error}.") from error
        if status == 507:
            raise OSError(errno.ENOSPC, f"The S3 server's disk is full: {error}") from error
        if status == 500:
            # SeaweedFS has no other answer for a full disk.
            what = "cannot store a file, so its disk may be full" if writes else "fails"
            raise OutageError("S3", f"S3 {what}: {error}.", _SECONDS_OF_ERRORS) from error
        raise _LIKE_A_DISK.get(status, OSError)(f"S3: {error}") from error
    except exceptions.SSLError as error:
        raise OSError(f"S3: {error}") from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        # boto3's own message holds the object's address, and with it the name of a patient's file.
        raise OutageError("S3", f"S3 does not answer ({type(error).__name__}).") from error
    except exceptions.BotoCoreError as error:
        raise OSError(f"S3: {error}") from error
