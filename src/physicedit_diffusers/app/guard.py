"""Refuses requests that are too large, or that would have Gradio fetch an address or open a file of the server's."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .api import CLIENT_ARGUMENTS, FILE_FIELDS
from .files import MAX_UPLOAD, Folder, NoRoomError
from .pictures import TOO_LARGE

MAX_BODY = 256 * 1024  # beside any files
FILES_OF_ROUTE = {"/gradio_api/upload": 1, "/pictures": 1, "/edit": len(FILE_FIELDS)}
FETCHING_ROUTE = re.compile(r"/proxy=|/file[=/].*(://|\\)|/file[=/]/*https?:", re.IGNORECASE)
NO_PATHS = "Upload the image itself, not its path or address: curl -F image=@photo.jpg -F instruction=... SERVER/edit"


class InputGuard:
    """ASGI middleware. Gradio downloads any address that is sent in place of a file, for any input."""

    def __init__(self, app: ASGIApp, folder: Folder) -> None:
        self.app, self.folder = app, folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                receive = await self._checked(Request(scope, _limited(receive, FILES_OF_ROUTE.get(scope["path"], 0))))
            except (HTTPException, NoRoomError) as error:
                return await refusal(error)(scope, receive, send)
        return await self.app(scope, receive, send)

    async def _checked(self, request: Request) -> Receive:
        path = request.scope["path"]
        if FETCHING_ROUTE.search(path):
            raise HTTPException(403, "This server fetches no addresses.")
        if request.method != "POST":
            return request.receive
        if path in FILES_OF_ROUTE:
            self.folder.refuse_if_full()
            return request.receive
        body = await request.body()
        if not all(map(self._is_upload, _named_files(body))):
            raise HTTPException(403, NO_PATHS)
        unread = [{"type": "http.request", "body": _padded(body) if path == "/gradio_api/call/edit" else body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        return replay

    def _is_upload(self, path: object) -> bool:
        if not isinstance(path, str) or "\0" in path:
            return False
        return Path(path).is_absolute() and Path(path).resolve().is_relative_to(self.folder.path)


def refusal(error: Exception) -> JSONResponse:
    """Under both keys, since Gradio's clients read either."""
    status = getattr(error, "status_code", 503 if isinstance(error, NoRoomError) else 400)
    message = getattr(error, "detail", str(error))
    return JSONResponse({"error": message, "detail": message}, status, getattr(error, "headers", None))


def _limited(receive: Receive, files: int) -> Receive:
    room = MAX_BODY + files * MAX_UPLOAD

    async def limited() -> Message:
        nonlocal room
        message = await receive()
        if (room := room - len(message.get("body", b""))) < 0:
            raise HTTPException(413, TOO_LARGE if files else "The request is too long.")
        return message

    return limited


def _named_files(body: bytes) -> list[object]:
    objects: list[dict[str, Any]] = []
    with suppress(ValueError, RecursionError):  # Gradio cannot read it either
        json.loads(body, object_hook=objects.append)
    return [each["path"] for each in objects if "path" in each]


def _padded(body: bytes) -> bytes:
    """Gradio's plain HTTP call fails without a word unless it gets every argument. `null` stands for a default."""
    with suppress(ValueError, RecursionError, TypeError, KeyError):
        call = json.loads(body)
        return json.dumps(call | {"data": call["data"] + [None] * (CLIENT_ARGUMENTS - len(call["data"]))}).encode()
    return body
