"""The HTTP routes that take and give readers' feedback."""

import os
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response

from gbray.serving import feedback
from gbray.serving.forms import describe_form, read_form
from gbray.serving.replicas import Predictions, Upload
from gbray.serving.responses import RETRY, UNCACHED, answer_of

_MOST_NAMED_FILES = 20


def feedback_routes(predictions: Predictions) -> APIRouter:
    api = APIRouter()

    @api.post("/v1/models/{name}/feedback", status_code=201, openapi_extra=describe_form(feedback.Feedback, ["image"]))
    async def give_feedback(name: str, request: Request) -> dict[str, Any]:
        """Stores agreement or disagreement, with the model's version and the image's hash."""
        image, _, given = await read_form(request, feedback.Feedback)
        model = await answer_of(predictions.check(Upload(name, image)))
        try:
            # Not asyncio's few threads, where a slow store would hold up the previews.
            return await run_in_threadpool(feedback.record, model["name"], model["version"], image, given)
        except OSError as error:
            raise HTTPException(503, f"the feedback was not stored: {error.strerror or error}", RETRY) from None

    @api.get("/v1/models/{name}/feedback")
    def export_feedback(name: str) -> Response:
        """All feedback on the model's versions, as CSV. Where stored files cannot be read, the header
        X-Skipped-Count counts them, and X-Skipped-Files names the first 20."""
        name = predictions.champions.registered_name(name)
        try:
            export = feedback.export(name)
        except OSError as error:
            raise HTTPException(503, f"the feedback cannot be read: {error.strerror or error}", RETRY) from None
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}-feedback.csv"}
        if export.skipped:
            named = export.skipped[:_MOST_NAMED_FILES]
            headers["X-Skipped-Files"] = ", ".join(quote(os.fsencode(file)) for file in named)
            headers["X-Skipped-Count"] = str(len(export.skipped))
        return Response(export.csv, 200, headers | UNCACHED, "text/csv")

    return api
