"""The two ways for programs: `POST /edit` with a form, and Gradio's `/edit` for `gradio_client`."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from gradio.data_classes import FileData
from starlette.background import BackgroundTask
from starlette.datastructures import FormData, UploadFile

from .desk import Desk
from .editor import UPDATE_SECONDS
from .history import Entry
from .pictures import Picture

FILE_FIELDS = {"image": "photo", "mask": "mask", "reference": "reference"}  # and their roles
SPEEDS = {None: None, "exact": False, "fast": True}
CLIENT_ARGUMENTS = 8
PATIENCE = 0.02  # seconds between looks at an edit and at its caller


def uploaded(desk: Desk, form: FormData, field: str, is_shown: bool = False) -> Picture:
    file = form.get(field)
    if not isinstance(file, UploadFile):
        raise ValueError(f"Please send `{field}` as a file, as curl does with -F {field}=@photo.jpg")
    return desk.pictures.add_upload(file.file, file.filename or "", is_shown)


def form_routes(desk: Desk) -> APIRouter:
    router = APIRouter()

    def submit(form: FormData) -> Entry:
        loaders = {
            role: partial(uploaded, desk, form, name) for name, role in FILE_FIELDS.items() if name in {"image", *form}
        }
        return desk.submit_once(loaders, {name: value for name, value in form.items() if name not in FILE_FIELDS})

    @router.post("/edit")
    async def edit(request: Request) -> Response:
        """Replies with the PNG, and then deletes it and the photo. Hanging up cancels the edit."""
        async with request.form(max_files=len(FILE_FIELDS)) as form:
            entry = await run_in_threadpool(submit, form)
        while not (entry.ended.is_set() or await request.is_disconnected()):
            await asyncio.sleep(PATIENCE)
        if entry.state == "done" and entry.result:
            discard = BackgroundTask(desk.discard, entry)
            return FileResponse(entry.result.file, filename=entry.download_name, background=discard)
        desk.discard(entry)
        raise HTTPException(422, entry.latest.status)

    return router


def client_endpoint(desk: Desk) -> Callable[..., Any]:
    def submit(image: Any, speed: str | None, **options: Any) -> Entry:
        if not isinstance(image, dict) or not image.get("path"):
            raise ValueError("Please add a photo first.")
        if not (file := Path(image["path"])).is_file():
            raise ValueError("The photo has expired. Please add it again.")
        if speed not in tuple(SPEEDS):
            raise ValueError("The speed must be exact or fast.")
        with file.open("rb") as content:
            loaders = {"photo": partial(desk.pictures.add_upload, content, file.name)}
            return desk.submit_once(loaders, options | {"fast": SPEEDS[speed]})

    def edit(  # type: ignore[misc]  # Gradio reads what is yielded from the return type
        image: FileData,
        instruction: str,
        reasoning: str = "",
        seed: int = 0,
        steps: int | None = None,
        guidance: float | None = None,
        speed: str | None = None,
        keep_detail: bool = True,
    ) -> tuple[FileData, str]:
        """Edit an image. Returns the edited PNG and the reasoning, which the model writes unless it is given."""
        try:
            options = {"seed": seed, "steps": steps, "guidance": guidance, "keep_detail": keep_detail}
            entry = submit(image, speed, instruction=instruction, reasoning=reasoning, **options)
        except ValueError as error:
            raise gr.Error(str(error), print_exception=False) from error
        try:
            while not entry.ended.wait(UPDATE_SECONDS):
                yield None, entry.latest.reasoning
        finally:
            desk.queue.cancel(entry)
        if entry.result is None:
            raise gr.Error(entry.latest.status, print_exception=False)
        yield FileData(path=str(entry.result.file)), entry.latest.reasoning

    return edit
