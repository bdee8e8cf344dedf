"""Files in local folders and on S3, addressed by path or `s3://` URI."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any


def home() -> Path:
    """Where gbray keeps its own files on this machine."""
    return Path(os.environ.get("GBRAY_HOME") or "~/.gbray").expanduser().absolute()


def is_s3(uri: str) -> bool:
    return uri.startswith("s3://")


def resolve(uri: str, base: str = ".") -> str:
    """`uri` as an absolute location. A relative one is taken from the folder `base`."""
    if is_s3(uri):
        return uri.rstrip("/")
    if is_s3(base):
        return "s3://" + os.path.normpath(f"{base.removeprefix('s3://')}/{uri}")
    return os.path.normpath(Path(base).absolute() / Path(uri).expanduser())


def read(uri: str) -> bytes:
    """Raises FileNotFoundError when nothing is there."""
    if not is_s3(uri):
        return Path(uri).read_bytes()
    with _s3_errors():
        return _s3().get_object(**_address(uri))["Body"].read()


def exists(uri: str) -> bool:
    if not is_s3(uri):
        return os.path.isfile(uri)  # noqa: PTH113 (unlike pathlib, it takes any text)
    try:
        with _s3_errors():
            _s3().head_object(**_address(uri))
    except FileNotFoundError:
        return False
    return True


def write(uri: str, content: bytes) -> None:
    """Replace the file, so that a reader sees all of the old content or all of the new."""
    if is_s3(uri):
        with _s3_errors():
            _s3().put_object(**_address(uri), Body=content)
        return
    with _draft(uri, content) as draft:
        draft.replace(uri)


def create(uri: str, content: bytes) -> bool:
    """Write the file only if none exists, and say whether this call was the one that did."""
    try:
        if is_s3(uri):
            with _s3_errors():
                _s3().put_object(**_address(uri), Body=content, IfNoneMatch="*")
        else:
            with _draft(uri, content) as draft:
                os.link(draft, uri)
    except FileExistsError:
        return False
    return True


def remove(uri: str) -> None:
    if is_s3(uri):
        with _s3_errors():
            _s3().delete_object(**_address(uri))
    else:
        Path(uri).unlink(missing_ok=True)


def list_files(folder: str) -> list[str]:
    """Every file below the folder, relative to it and sorted. Empty when there is no such folder."""
    if not is_s3(folder):
        walk = os.walk(folder, followlinks=True)
        return sorted(
            (Path(parent) / name).relative_to(folder).as_posix() for parent, _, names in walk for name in names
        )
    address = _address(folder + "/")
    with _s3_errors():
        pages = _s3().get_paginator("list_objects_v2").paginate(Bucket=address["Bucket"], Prefix=address["Key"])
        keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
    return sorted(key.removeprefix(address["Key"]) for key in keys if not key.endswith("/"))


@contextmanager
def _draft(path: str, content: bytes) -> Iterator[Path]:
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(content)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@cache
def _s3() -> Any:
    import boto3

    return boto3.session.Session().client("s3")


def _address(uri: str) -> dict[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def _s3_errors() -> Iterator[None]:
    """Give S3's failures the types that a local disk's have."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        kinds = {404: FileNotFoundError, 409: FileExistsError, 412: FileExistsError, 403: PermissionError}
        raise kinds.get(error.response["ResponseMetadata"]["HTTPStatusCode"], OSError)(f"S3: {error}") from error
    except BotoCoreError as error:
        raise OSError(f"S3: {error}") from error
