"""What the routes' responses share."""

from collections.abc import Awaitable
from typing import Any

from fastapi import HTTPException
from ray.serve.exceptions import BackPressureError

from gbray.serving.replicas import QUEUE_IS_FULL, Refusal

RETRY_SECONDS = 2
RETRY = {"Retry-After": str(RETRY_SECONDS)}
UNCACHED = {"Cache-Control": "no-store"}


async def answer_of(call: Awaitable[Any] | Any) -> Any:
    """A deployment's answer. Its refusal is raised as the HTTP error."""
    try:
        answer = await call
    except BackPressureError:
        answer = QUEUE_IS_FULL
    if isinstance(answer, Refusal):
        raise HTTPException(answer.status, answer.detail, RETRY if answer.status == 503 else None)
    return answer
