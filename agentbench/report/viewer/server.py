"""Serves the page on loopback, to this machine's own names only."""

import json
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

from agentbench.core.errors import InputError
from agentbench.report.viewer.blind import BlindResources
from agentbench.report.viewer.page import page
from agentbench.report.viewer.resources import NotFound, Resources
from agentbench.report.viewer.review import post_review, readers, reviews_by

# Any port is allowed, so that an SSH tunnel works. Another name means a page elsewhere has rebound its own.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.IGNORECASE)
HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
IMAGE_TYPES = {".png": "image/png", ".jpg": "image/jpeg", ".webp": "image/webp"}
TOKEN_HEADER = "X-Review-Token"
# Several times the longest note.
MAX_POSTED_BYTES = 64 * 1024
# A client that sends less than it announced is given up on.
PATIENCE_SECONDS = 30


class Viewer(ThreadingHTTPServer):
    """With `review`, its address holds a token, without which nothing is written."""

    def __init__(self, resources: Resources | BlindResources, port: int, *, review: bool = False) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"port {port}: {error.strerror}; choose another with --port") from None
        self._resources, self._reopening = resources, threading.Lock()
        self.token = secrets.token_urlsafe(24) if review else None
        self.url = f"http://127.0.0.1:{self.server_port}/" + (f"?token={self.token}" if review else "")

    @property
    def resources(self) -> Resources | BlindResources:
        with self._reopening:
            self._resources = self._resources.reopened()
            return self._resources

    def data(self, name: str) -> Any:
        """Raises NotFound for a name that is no resource."""
        kind, _, reader = name.partition("/")
        if name == "meta":
            return self.resources.get(name) | {"review": self.token is not None}
        if self.token and name == "readers":
            return readers(self.resources)
        if self.token and kind == "reviews":
            return reviews_by(self.resources, reader)
        return self.resources.get(name)


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = PATIENCE_SECONDS

    def do_GET(self) -> None:
        self._answer(self._get)

    def do_POST(self) -> None:
        self._answer(self._post)

    def _answer(self, respond: Callable[[str], None]) -> None:
        host = self.headers.get("Host", "")
        own_origin = f"http://{host}"
        if not OWN_HOST.fullmatch(host) or self.headers.get("Origin", own_origin) != own_origin:
            self._refuse(HTTPStatus.FORBIDDEN, "This viewer answers its own page only, on 127.0.0.1 or localhost.")
            return
        try:
            respond(unquote(self.path.partition("?")[0]))
        except NotFound:
            self._refuse(HTTPStatus.NOT_FOUND, "Not found.")
        except (InputError, OSError) as error:
            self._refuse(HTTPStatus.CONFLICT, str(error))

    def _get(self, path: str) -> None:
        folder, _, name = path.removeprefix("/").partition("/")
        if path == "/":
            self._send(page().encode(), "text/html; charset=utf-8")
        elif folder == "data":
            self._send(json.dumps(self.server.data(name), separators=(",", ":")).encode(), "application/json")
        elif folder == "image" and (file := self.server.resources.image(name)):
            self._send(file.read_bytes(), IMAGE_TYPES[file.suffix])
        else:
            raise NotFound(path)

    def _post(self, path: str) -> None:
        token, given = self.server.token, self.headers.get(TOKEN_HEADER, "")
        length = self.headers.get("Content-Length", "")
        if path != "/data/reviews":
            raise NotFound(path)
        if token is None:
            self._refuse(HTTPStatus.FORBIDDEN, "This viewer takes no reviews. Start it with --review.")
        elif not secrets.compare_digest(given.encode(), token.encode()):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that the viewer printed, with its token.")
        elif not re.fullmatch(r"\d{1,9}", length) or int(length) > MAX_POSTED_BYTES:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A review may have {MAX_POSTED_BYTES:,} bytes at most.")
        else:
            post_review(self.server.resources, self.rfile.read(int(length)))
            self._send(b"{}", "application/json")

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(reason.encode(errors="replace"), "text/plain; charset=utf-8", status)

    def _send(self, body: bytes, kind: str, status: HTTPStatus = HTTPStatus.OK) -> None:
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": kind, "Content-Length": str(len(body)), **HEADERS}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""
