"""A request's files and options, and their description for OpenAPI."""

from collections.abc import Sequence
from typing import Any

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartParser
from starlette.requests import Request

from gbray.core.errors import InputError
from gbray.core.options import Options, OptionsT, parse
from gbray.serving.access import MAX_UPLOAD_BYTES

# Starlette would write larger uploads to a temporary file.
MultiPartParser.spool_max_size = MAX_UPLOAD_BYTES
_FILES = {
    "image": "PNG, JPEG, TIFF, BMP, DICOM, MP4, MOV or AVI.",
    "mask": "The region of interest, at the image's size.",
}


async def read_form(request: Request, kind: type[OptionsT]) -> tuple[bytes, bytes | None, OptionsT]:
    """The image, the mask, and the options."""
    files, options = await read_fields(request, kind)
    if "image" not in files:
        raise InputError("the field 'image' is missing")
    return files["image"], files.get("mask"), options


async def read_fields(request: Request, kind: type[OptionsT]) -> tuple[dict[str, bytes], OptionsT]:
    """The files by their fields, and the options, which may stand in the form or in the query."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InputError("send multipart/form-data with the file in the field 'image', as curl -F image=@scan.png does")
    files: dict[str, bytes] = {}
    options: dict[str, Any] = dict(request.query_params)
    async with request.form(max_files=len(_FILES), max_fields=16) as form:
        for name, value in form.multi_items():
            if name in files:
                raise InputError(f"the field '{name}' is given twice; send one a request")
            if isinstance(value, UploadFile) and name in _FILES:
                # A browser sends a file input that was left blank as a nameless, empty file.
                files |= {name: await value.read()} if value.size or value.filename else {}
            elif isinstance(value, UploadFile) or (name in _FILES and value):
                raise InputError("send the files themselves, in the fields 'image' and 'mask': -F image=@scan.png")
            elif value:
                options[name] = value
    for name in (name for name, content in files.items() if not content):
        raise InputError(f"the {name} file is empty")
    return files, parse(kind, options)


def describe_form(kind: type[Options], files: Sequence[str] = tuple(_FILES)) -> dict[str, Any]:
    schema = kind.model_json_schema()
    uploads = {name: {"type": "string", "format": "binary", "description": _FILES[name]} for name in files}
    body = {"type": "object", "properties": uploads | schema["properties"]}
    body["required"] = ["image", *schema.get("required", ())]
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": body}}}}
