"""The HTTP routes."""

from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import Field
from ray.serve.handle import DeploymentHandle
from starlette.staticfiles import StaticFiles

from gbray.core.errors import InputError
from gbray.core.options import Options
from gbray.explain import ExplainOptions
from gbray.runtime.ray_private import grpc_carries, node_metrics
from gbray.serving.access import CHALLENGE, MAX_MESSAGE_BYTES, Guard, has_key
from gbray.serving.feedback_routes import feedback_routes
from gbray.serving.forms import describe_form, read_form
from gbray.serving.replicas import Predictions, Upload
from gbray.serving.responses import UNCACHED, answer_of

_STATIC = Path(__file__).with_name("static")
_OWN_ASSETS = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"}
_ALSO_PNG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": {}}}}


class _RevalidatedFiles(StaticFiles):
    """After an upgrade, a browser must not mix the modules that it has cached with new ones."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


class PreviewOptions(Options):
    frame: int = Field(0, ge=0, description="Of a clip, from 0.")


class PredictOptions(Options):
    spacing: float | None = Field(None, description="A pixel's width in millimetres, if the file does not state it.")


class ExplainForm(ExplainOptions, PredictOptions):
    pass


def make_api(predictions: Predictions, explanations: DeploymentHandle, key: str) -> FastAPI:
    about = "Research software, not a medical device. Where the service has a key, send 'Authorization: Bearer KEY'."
    api = FastAPI(title="gbray", version=version("gbray"), description=about, docs_url=None, redoc_url=None)
    api.add_middleware(Guard, key=key, is_public=_is_public)
    api.add_exception_handler(InputError, lambda _, error: JSONResponse({"detail": str(error)}, 422))
    api.mount("/static", _RevalidatedFiles(directory=_STATIC))
    # Over gRPC, uploads stay out of Ray's object store, which may spill to disk.
    explanations = explanations.options(_by_reference=not grpc_carries(MAX_MESSAGE_BYTES))

    @api.post("/v1/models/{name}/predict", openapi_extra=describe_form(PredictOptions), responses=_ALSO_PNG)
    async def predict(name: str, request: Request) -> Response:
        """The champion's `label`, `probabilities` and `unfamiliar`, with a detector's `detections` or a segmenter's
        `regions`. With `Accept: image/png`, the mask alone, if the model draws outlines."""
        image, mask, options = await read_form(request, PredictOptions)
        answer = await answer_of(predictions.predict(Upload(name, image, mask, options.spacing), _wants_png(request)))
        return Response(answer["mask"], 200, _naming(answer), "image/png") if "mask" in answer else JSONResponse(answer)

    @api.post("/v1/models/{name}/explain", openapi_extra=describe_form(ExplainForm), responses=_ALSO_PNG)
    async def explain(name: str, request: Request) -> Response:
        """The `prediction`, its `regions`, their `faithfulness` and the `overlay` as base64 PNG. With
        `Accept: image/png`, the overlay alone."""
        image, mask, options = await read_form(request, ExplainForm)
        as_png, upload = _wants_png(request), Upload(name, image, mask, options.spacing)
        answer = await answer_of(explanations.explain.remote(upload, options.model_dump(exclude={"spacing"}), as_png))
        headers = _naming(answer)
        return Response(answer["overlay"], 200, headers, "image/png") if as_png else JSONResponse(answer, 200, headers)

    api.include_router(feedback_routes(predictions))

    @api.get("/v1/models")
    async def models() -> dict[str, Any]:
        """The `models` that are served, and the `problems` of champions that could not be loaded."""
        return predictions.models()

    @api.post("/v1/preview", openapi_extra=describe_form(PreviewOptions, ["image"]))
    async def preview(request: Request) -> Response:
        """One frame as PNG, as gbray reads it. The header X-Frames counts the file's frames."""
        image, _, options = await read_form(request, PreviewOptions)
        png, frames = await answer_of(predictions.preview(image, options.frame))
        return Response(png, 200, {"X-Frames": str(frames)} | UNCACHED, "image/png")

    @api.post("/v1/frames", openapi_extra=describe_form(PreviewOptions, ["image"]))
    async def frames(request: Request) -> Response:
        """The number of `frames`, and the `pictures` of those around `frame`, from `start` on, in base64. A still is
        PNG, and a clip's frames are JPEG."""
        image, _, options = await read_form(request, PreviewOptions)
        return JSONResponse(await answer_of(predictions.frames(image, options.frame)), 200, UNCACHED)

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers without a key."""
        return {"status": "ok"}

    @api.get("/metrics")
    def metrics() -> Response:
        """Ray's Prometheus metrics for this node, with gbray's among them."""
        return Response(node_metrics(), media_type="text/plain; version=0.0.4")

    @api.get("/", include_in_schema=False)
    async def review_page() -> Response:
        return FileResponse(_STATIC / "review.html", headers=_OWN_ASSETS)

    @api.get("/docs", include_in_schema=False)
    async def docs_page(request: Request) -> Response:
        # A browser cannot send the key with a page's address, so the refusal is the empty page that asks for it.
        status, headers = (200, {}) if has_key(request.headers, key) else (401, CHALLENGE)
        return FileResponse(_STATIC / "docs.html", status, headers | _OWN_ASSETS)

    return api


def _wants_png(request: Request) -> bool:
    return request.headers.get("accept", "").lower().startswith("image/png")


def _naming(answer: dict[str, Any]) -> dict[str, str]:
    return {"X-Model": quote(answer["model"]), "X-Model-Version": str(answer["version"])} | UNCACHED


def _is_public(path: str) -> bool:
    return path in ("", "/", "/healthz", "/docs") or path.startswith("/static/")
