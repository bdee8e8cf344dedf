"""Redirects that stay right behind a proxy."""

import posixpath
from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class RelativeRedirects:
    """Starlette adds or drops a final slash by redirecting to the address that it was called at.

    Behind a proxy that may be another host, without the proxy's path, or plain HTTP, which would bare the key.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_relative(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 307:
                headers = MutableHeaders(scope=message)
                headers["location"] = _relative(scope["path"], urlsplit(headers["location"]).query)
            await send(message)

        await self.app(scope, receive, send_relative)


def _relative(path: str, query: str) -> str:
    bare = path.rstrip("/")
    name, slashes = quote(posixpath.basename(bare)), len(path) - len(bare)
    target = "../" * slashes + name if slashes else f"{name}/"
    return f"{target}?{query}" if query else target
