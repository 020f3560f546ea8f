"""What the page asks the server. Pictures and entries are known by ids that cannot be guessed."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Header, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from ..sandbox.model import NOTICE
from ..sandbox.props import PROPS
from ..sandbox.world import series
from .api import uploaded
from .desk import MAX_VARIANTS, Desk, Order
from .files import MAX_UPLOAD
from .history import Entry
from .jobs import MAX_GUIDANCE, MAX_SEED, MAX_STEPS
from .pictures import VIEWS, Picture

Visitor = Annotated[str, Header(alias="X-Visitor", pattern="^[0-9a-f]{32}$")]  # a browser's own secret
Json = dict[str, Any]

PAGE = {path.name: path for path in (Path(__file__).parent / "page").iterdir()}
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src 'self' data:", "Cache-Control": "no-cache"}
PRIVATE = {"Cache-Control": "no-store"}  # or photos would outlive their deletion in the browser
INSTRUCTIONS = (
    "Turn off the lamp",
    "Drop the glass on the floor",
    "Let the ice cream melt",
    "Leave the iron out to rust",
    "Let the flowers wilt",
)
LIMITS = {
    "seed": MAX_SEED,
    "steps": MAX_STEPS,
    "guidance": MAX_GUIDANCE,
    "variants": MAX_VARIANTS,
    "upload": MAX_UPLOAD,
}


def page_routes(desk: Desk) -> APIRouter:
    """The page's own files, and what it is told as it opens."""
    router, offer = APIRouter(), desk.offer
    scenes = list(series("app", len(PROPS))) if offer.is_sandbox else []

    @router.get("/")
    @router.get("/page/{name}")
    def page(name: str = "index.html") -> Response:
        if name not in PAGE:
            raise HTTPException(404)
        kind = "text/javascript" if name.endswith(".js") else None  # which Windows' registry may not know
        return FileResponse(PAGE[name], media_type=kind, headers=PAGE_HEADERS)

    @router.get("/offer")
    def describe() -> Json:
        examples = [{"instruction": each.instruction, "scene": f"scenes/{n}"} for n, each in enumerate(scenes)]
        return {
            "notice": NOTICE if offer.is_sandbox else None,
            "examples": examples or [{"instruction": text} for text in INSTRUCTIONS],
            "defaults": desk.options({"lightning": False}).model_dump() | {"lightning": offer.has_lightning},
            "limits": LIMITS,
            "can_show_plain": offer.can_show_plain,
            "is_rationed": offer.quota_seconds is not None,
            "has_password": offer.has_password,
            "lifetime": desk.folder.lifetime,
            "critic": offer.critic and {"model": offer.critic.name, "host": _host_of(offer.critic.url)},
        }

    @router.get("/scenes/{number}")
    def scene(number: int) -> Response:
        if number not in range(len(scenes)):
            raise HTTPException(404)
        scenes[number].frame(0).save(file := io.BytesIO(), "PNG")
        return Response(file.getvalue(), media_type="image/png")

    return router


def picture_routes(desk: Desk) -> APIRouter:
    router = APIRouter()

    @router.post("/pictures")
    async def add(request: Request) -> Json | None:
        async with request.form(max_files=1) as form:
            return _picture(await run_in_threadpool(uploaded, desk, form, "file", is_shown=True))

    @router.get("/changes/{photo}/{result}")
    def get_change_map(photo: str, result: str) -> Response:
        content = desk.pictures.encode_change_map(desk.pictures.get(photo), desk.pictures.get(result))
        return Response(content, media_type="image/png", headers=PRIVATE)

    @router.delete("/pictures/{identifier}")
    def delete_picture(identifier: str) -> None:
        """A picture that an edit uses is deleted with that edit instead."""
        desk.history.delete_unused([desk.pictures.get(identifier)])

    @router.get("/pictures/{identifier}/{view}")
    def show(identifier: str, view: str) -> Response:
        """A view that is none of the small copies is the file itself, under that name."""
        picture = desk.pictures.get(identifier)
        if view in VIEWS and picture.is_shown:
            return FileResponse(picture.folder / view, headers=PRIVATE)
        return FileResponse(picture.file, media_type="application/octet-stream", filename=view, headers=PRIVATE)

    return router


def history_routes(desk: Desk) -> APIRouter:
    router = APIRouter()

    def find(visitor: str, identifier: str) -> Entry:
        for entry in desk.history.of(visitor):
            if entry.id == identifier:
                return entry
        raise HTTPException(404, "This edit has expired.")

    @router.get("/edits")
    def entries(visitor: Visitor) -> list[Json]:
        with desk.history.lock:
            return [_entry(desk, entry) for entry in desk.history.of(visitor)]

    @router.post("/edits")
    def submit(visitor: Visitor, order: Order) -> list[str]:
        return [entry.id for entry in desk.submit(visitor, order)]

    @router.post("/edits/{identifier}/check")
    def check_again(visitor: Visitor, identifier: str) -> list[str]:
        return [entry.id for entry in desk.check_again(find(visitor, identifier))]

    @router.post("/edits/{identifier}/cancel")
    def cancel(visitor: Visitor, identifier: str) -> None:
        desk.queue.cancel(find(visitor, identifier))

    @router.delete("/edits/{identifier}")
    def discard(visitor: Visitor, identifier: str) -> None:
        desk.discard(find(visitor, identifier))

    @router.post("/cost")
    def cost(order: Order) -> int:
        """In seconds of a visitor's quota. Later variants take over the first one's reasoning."""
        first, *others = desk.jobs(order)
        others = [replace(job, options=job.options.model_copy(update={"reasoning": "given"})) for job in others]
        return sum(map(desk.offer.quota_seconds, [first, *others])) if desk.offer.quota_seconds else 0

    return router


def _entry(desk: Desk, entry: Entry) -> Json:
    job, latest = entry.job, entry.latest
    pictures = {"photo": job.photo, "mask": job.mask, "reference": job.reference, "result": entry.result}
    return {role: _picture(picture) for role, picture in pictures.items()} | {
        "id": entry.id,
        "number": entry.number,
        "options": job.options.model_dump(),
        "state": entry.state,
        "status": _place(desk.queue.ahead_of(entry)) if entry.state == "waiting" else latest.status,
        "progress": latest.progress,
        "reasoning": latest.reasoning,
        "is_reasoning": latest.is_reasoning,
        "sketch": latest.sketch,
        "download": entry.download_name,
        "review": entry.review and entry.review.model_dump(),
        "is_unchecked": desk.is_unchecked(entry),
        "seconds_left": desk.history.seconds_left(entry) if entry.ended.is_set() else None,
    }


def _picture(picture: Picture | None) -> Json | None:
    return {"id": picture.id, "name": picture.name, "size": picture.size} if picture else None


def _host_of(critic_url: str | None) -> str | None:
    return urlsplit(critic_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com").hostname


def _place(ahead: int) -> str:
    return f"Waiting behind {ahead} {'other' if ahead == 1 else 'others'}" if ahead else "Starting"
