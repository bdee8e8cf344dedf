"""The HTTP routes that take and give readers' feedback."""

import hashlib
import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response
from pydantic import Field, Json, WithJsonSchema
from starlette.exceptions import HTTPException

from gbray.core.errors import InputError
from gbray.core.options import Options
from gbray.data.tables import folded
from gbray.review import store
from gbray.review.checks import checked
from gbray.review.reading import Extent, Frame, Marks, Reader, Reading, Sha256
from gbray.review.table import readings_csv
from gbray.serving.forms import describe_form, read_fields
from gbray.serving.replicas import Predictions, Upload
from gbray.serving.responses import RETRY, UNCACHED, answer_of

T = TypeVar("T")

_MOST_NAMED_FILES = 20
_LONGEST_TEXT, _LONGEST_REFUSAL = 5000, 500


class Feedback(Options):
    agree: bool
    image_sha256: Sha256 | None = Field(None, description="In place of the image, which then need not be sent again.")
    version: int | None = Field(None, ge=1, lt=10**9, description="That made the prediction. By default the champion.")
    prediction: str = Field("", max_length=_LONGEST_TEXT, description="The label that the reader was shown.")
    label: str = Field("", max_length=_LONGEST_TEXT, description="The label that the reader would give.")
    note: str = Field("", max_length=_LONGEST_TEXT)
    reader: Reader = Field("", description="A name. Only a reading with one can be changed later.")
    frame: Frame | None = Field(None, description="Of a clip, from 0. Leave it out for the whole clip.")
    marks: Annotated[Json[Marks], WithJsonSchema({"type": "string"})] | None = Field(
        None,
        description='The right findings, as a JSON list of {"label", "box": [x0, y0, x1, y1]} or '
        '{"label", "outline": [[x, y], ...]}, in the image\'s pixels.',
    )


def feedback_routes(predictions: Predictions) -> APIRouter:
    api = APIRouter()

    @api.post("/v1/models/{name}/feedback", status_code=201, openapi_extra=describe_form(Feedback, ["image"]))
    async def give_feedback(name: str, request: Request) -> dict[str, Any]:
        """Stores a reading with the image's hash, and answers with it. It replaces the same `reader`'s earlier reading
        of that image, frame and version."""
        image, given = await _read_feedback(request)
        card = await answer_of(predictions.card(name, given.version))
        digest = await run_in_threadpool(_digest, image, given.image_sha256)
        if image:
            extent: Extent | None = await answer_of(predictions.extent(Upload(name, image)))
        else:
            extent = await _in_store("was not stored", store.known_extent, card.name, digest)
        found = {"time": datetime.now(UTC), "model": card.name, "version": card.version, "image_sha256": digest}
        reading = checked(Reading(**dict(given) | found), card, extent)
        if image and reading.agree and reading.label and not reading.prediction:
            reading = checked(await _with_prediction(predictions, reading, image), card, extent)
        await _in_store("was not stored", store.save, reading, extent)
        return reading.to_dict()

    @api.get("/v1/models/{name}/feedback")
    async def export_feedback(name: str, request: Request, reader: str | None = None) -> Response:
        """The current readings of all the model's versions, or those of one `reader`, as CSV. With
        `Accept: application/json`, as `readings`. Where stored files cannot be read, the header X-Skipped-Count
        counts them, and X-Skipped-Files names the first 20."""
        name = predictions.champions.registered_name(name)
        readings, skipped = await _in_store("cannot be read", store.load, name)
        if reader is not None:
            readings = [reading for reading in readings if reading.reader_key == folded(reader)]
        headers = dict(UNCACHED)
        if skipped:
            headers["X-Skipped-Files"] = ", ".join(quote(os.fsencode(file)) for file in skipped[:_MOST_NAMED_FILES])
            headers["X-Skipped-Count"] = str(len(skipped))
        if request.headers.get("accept", "").lower().startswith("application/json"):
            return JSONResponse({"readings": [reading.to_dict() for reading in readings]}, 200, headers)
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(name, safe='')}-feedback.csv"
        return Response(await run_in_threadpool(readings_csv, readings), 200, headers, "text/csv")

    return api


async def _read_feedback(request: Request) -> tuple[bytes | None, Feedback]:
    try:
        files, given = await read_fields(request, Feedback)
    except InputError as error:
        # The message quotes the value at fault, which may be a megabyte long.
        raise InputError(str(error)[:_LONGEST_REFUSAL]) from None
    except HTTPException as error:
        # Starlette answers 400 to a field of over a megabyte.
        raise (InputError(error.detail) if error.status_code == 400 else error) from None
    return files.get("image"), given


def _digest(image: bytes | None, stated: str | None) -> str:
    digest = hashlib.sha256(image).hexdigest() if image else stated
    if not digest:
        raise InputError("the field 'image' is missing; send the file, or its hash as 'image_sha256'")
    if stated and stated != digest:
        raise InputError("image_sha256: it is not the hash of the file in 'image'")
    return digest


async def _with_prediction(predictions: Predictions, reading: Reading, image: bytes) -> Reading:
    """What the reader agreed with, where the image alone lets the champion say it again."""
    champion = predictions.champions.models.get(reading.model)
    if not champion or champion.card.version != reading.version or champion.predictor.needs_region:
        return reading
    answer = await answer_of(predictions.predict(Upload(reading.model, image), as_png=False))
    call = answer if reading.frame is None else answer["frames"][reading.frame]
    return reading.model_copy(update={"prediction": call["label"]})


async def _in_store(failure: str, call: Callable[..., T], *arguments: Any) -> T:
    try:
        # Not asyncio's few threads, where a slow store would hold up the previews.
        return await run_in_threadpool(call, *arguments)
    except OSError as error:
        raise HTTPException(503, f"the feedback {failure}: {error.strerror or error}", RETRY) from None
