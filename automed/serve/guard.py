"""The checks on every request: the host, the origin, the token and the size."""

import re
import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 2 * 2**30
"""The limit on the files in one request."""
_MOST_BYTES_OF_TEXT = 2**16
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Guard:
    """Serves an application under `/token/`.

    The token is no cookie, since a browser would send that to every port of this machine.
    """

    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app, root = self.app, f"/{self.token}"
        if refusal := self._refusal(Headers(scope=scope), scope["path"]):
            app = JSONResponse({"detail": refusal[1]}, refusal[0])
        elif scope["path"] == root:
            app = RedirectResponse(f"{root}/")
        await app({**scope, "root_path": root}, receive, with_headers)

    def _refusal(self, headers: Headers, path: str) -> tuple[int, str] | None:
        """A status and its cause. No byte of the body has been read."""
        host, (token, _, rest) = headers.get("host", ""), path[1:].partition("/")
        if not _LOOPBACK.fullmatch(host):
            return 403, "This server answers only as 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "Another site's page may not use this server."
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            return 403, "Open the whole address that automed serve printed, with its token."
        if "transfer-encoding" in headers:
            return 411, "Give the request a Content-Length."
        most = MOST_BYTES if rest == "api/predict" else _MOST_BYTES_OF_TEXT
        if int(headers.get("content-length", 0)) > most:
            return 413, f"The request is past the limit of {most:,} bytes. Send less at once."
        return None
