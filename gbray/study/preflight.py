"""What a study makes sure of before it reads its data, so that a wrong setup is named within seconds."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.study.config.spec import Study
from gbray.study.store.code import code_key

_SECONDS_FOR_WORKERS = 20


def check_storage(root: str) -> None:
    with _marker(root) as marker:
        if storage.create(marker, b""):
            raise InputError(
                f"The S3 server of {root} ignores conditional writes, which keep studies from overwriting each "
                "other's stages. Update it, or use a shared folder."
            )


def check_cluster(study: Study, root: str) -> None:
    """Refuses a request that can never be met, and workers that cannot see the storage or have other code."""
    from gbray.runtime import cluster
    from gbray.runtime.resources import fit_share

    fit_share(study.resources, cluster.possible_nodes(), 1, study.trainer.runs_as == "trials")
    with _marker(root) as marker:
        given = marker, study.task, code_key(study.task)
        answers = cluster.ask_workers(lambda: _trouble(*given), _SECONDS_FOR_WORKERS)
    if troubles := [f"  {node} {trouble}" for node, trouble in sorted(answers.items()) if trouble]:
        raise InputError("Some workers cannot run this study:\n" + "\n".join(troubles))


def checkpoint_seconds() -> float:
    try:
        return float(os.environ.get("GBRAY_CHECKPOINT_SECONDS") or 30)
    except ValueError:
        raise InputError("GBRAY_CHECKPOINT_SECONDS must be a number of seconds.") from None


def _trouble(marker: str, task: str, code: str) -> str:
    if code_key(task) != code:
        return "has another version of gbray or its libraries than the driver. Install the same on every node."
    try:
        storage.read(marker)
    except FileNotFoundError:
        return "cannot see the study's storage. Set storage= to an s3:// prefix or a shared mount."
    except OSError as error:
        advice = "Run every node as one user, or share the folder with a group."
        advice = "Every node needs the AWS variables." if storage.is_s3(marker) else advice
        return f"cannot use the study's storage: {str(error).rstrip('.')}. {advice}"
    return ""


@contextmanager
def _marker(folder: str) -> Iterator[str]:
    marker = f"{folder}/.probe-{uuid.uuid4().hex}"
    try:
        storage.write(marker, marker.encode())
        try:
            yield marker
        finally:
            storage.remove(marker)
    except OSError as error:
        hint = " Check the bucket, AWS_ENDPOINT_URL and the keys." if storage.is_s3(folder) else ""
        raise InputError(f"Cannot use the study's storage at {folder}: {str(error).rstrip('.')}.{hint}") from None
