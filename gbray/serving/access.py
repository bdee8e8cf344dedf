"""Who may call the service, and with how much."""

import hmac
import ipaddress
import os
import re
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gbray.core.errors import InputError

KEY_VARIABLE = "GBRAY_API_KEY"
MAX_UPLOAD_BYTES = 256 * 2**20
_TOO_LARGE = f"the upload is larger than {MAX_UPLOAD_BYTES // 2**20} MiB; send a shorter clip or a single frame"
MAX_MESSAGE_BYTES = 2**30
"""Between deployments. An overlay in base64 can be larger than its upload."""
CHALLENGE = {"WWW-Authenticate": "Bearer"}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_exposure(host: str) -> None:
    if not is_loopback(host) and not os.environ.get(KEY_VARIABLE, "").strip():
        raise InputError(
            f"On {host} the service can be reached from other machines, so it needs a key. "
            f"Set {KEY_VARIABLE}, for example to the output of 'openssl rand -hex 32', or bind 127.0.0.1."
        )


def has_key(headers: Headers, key: str) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    is_right = hmac.compare_digest(token.strip().encode("latin-1"), key.strip().encode())
    return not key.strip() or (scheme.lower() == "bearer" and is_right)


class Guard:
    """Refuses a request before any of its body is read."""

    def __init__(self, app: ASGIApp, key: str, is_public: Callable[[str], bool]) -> None:
        self.app, self.key, self.is_public = app, key.strip(), is_public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_UPLOAD_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, counted, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self.is_public(scope["path"].removeprefix(scope.get("root_path", ""))):
            return None
        if not has_key(headers, self.key):
            return JSONResponse({"detail": "send the service's key as 'Authorization: Bearer KEY'"}, 401, CHALLENGE)
        if not self.key and not _is_local(headers):
            detail = f"without {KEY_VARIABLE}, the service answers only localhost, and no other machine or site"
            return JSONResponse({"detail": detail}, 403)
        if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        return None


def _is_local(headers: Headers) -> bool:
    """Any page in the user's browser can send requests to loopback, under its own name if it rebinds that.

    So can a proxy, for callers on other machines.
    """
    hosts = [headers.get("host", "localhost"), *_listed(headers, "x-forwarded-host")]
    forwarded = re.findall(r'for="?\[?([^\]";,]+)', ",".join(headers.getlist("forwarded")), re.IGNORECASE)
    callers = [*_listed(headers, "x-forwarded-for"), *_listed(headers, "x-real-ip"), *forwarded]
    try:
        names = [urlsplit(f"//{host}").hostname for host in hosts]
        origin = urlsplit(headers.get("origin", f"//{hosts[0]}")).netloc
    except ValueError:
        return False
    return all(map(is_loopback, [*names, *callers])) and origin in hosts


def _listed(headers: Headers, name: str) -> list[str]:
    return [value.strip() for line in headers.getlist(name) for value in line.split(",")]
