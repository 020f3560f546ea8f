"""Serving the page and the APIs on Gradio's server, which is what a Space runs."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import Event, Thread
from typing import Any
from unittest.mock import patch

import gradio as gr
from fastapi import Depends, Request
from gradio.context import LocalContext
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ..editing.pipeline import PhysicEditPipeline
from ..editing.speed.fused import is_optimized
from .access import Password, refuse_other_sites
from .api import client_endpoint, form_routes
from .desk import Desk, Offer
from .editor import Editor, Stream
from .files import MAX_UPLOAD, private_folder
from .guard import InputGuard, refusal
from .lightning import has_lightning
from .model import Model
from .routes import history_routes, page_routes, picture_routes

SWEEP_SECONDS = 5


@dataclass
class Served:
    local_url: str
    desk: Desk


@contextmanager
def serving(
    pipeline: PhysicEditPipeline,
    model: Model,
    offer: Offer | None = None,
    stream: Stream | None = None,
    host: str | None = "127.0.0.1",
    port: int | None = None,
    password: str | None = None,
) -> Iterator[Served]:
    """Serve `pipeline` until the block ends. A `stream` takes the place of its editor's, to run it elsewhere."""
    offer = replace(
        offer or Offer(fast=model.speed == "fast"),
        can_show_plain=not is_optimized(pipeline.transformer),  # a merged LoRA cannot be turned off
        has_lightning=has_lightning(pipeline),
        is_sandbox=model.sandbox,
        has_password=bool(password),
    )
    lock, stopped = Password(password) if password else None, Event()
    # Gradio takes these from the environment alone.
    with (
        private_folder() as folder,
        patch.dict(os.environ, GRADIO_TEMP_DIR=str(folder.path), GRADIO_ANALYTICS_ENABLED="False"),
    ):
        desk = Desk(stream or Editor(pipeline).stream, folder, offer)
        app = _application(desk, lock)
        _, url, _ = app.launch(
            server_name=f"[{host}]" if host and ":" in host and host[0] != "[" else host,
            server_port=port,
            auth=lock.accepts if lock else None,
            max_file_size=MAX_UPLOAD,
            prevent_thread_lock=True,
            quiet=True,
            share=False,
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            mcp_server=False,
        )
        (sweeper := Thread(target=_sweep, args=(desk, stopped), daemon=True)).start()
        try:
            yield Served(url, desk)
        finally:
            stopped.set()
            desk.queue.close()
            app.get_blocks().close(verbose=False)
            sweeper.join()


def serve(pipeline: PhysicEditPipeline, model: Model, *arguments: Any, **options: Any) -> None:
    """Serve until Ctrl+C or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with serving(pipeline, model, *arguments, **options) as served, suppress(KeyboardInterrupt):
        print(f"Open {served.local_url}", flush=True)
        while True:
            time.sleep(1)


def _application(desk: Desk, password: Password | None) -> gr.Server:
    app = gr.Server(openapi_url=None)
    app.add_middleware(InputGuard, folder=desk.folder)
    for kind in (ValueError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, lambda request, error: refusal(error))
    checks = [Depends(refuse_other_sites), Depends(_tell_zero_gpu), *([Depends(password.require)] if password else [])]
    for routes in (page_routes, picture_routes, history_routes, form_routes):
        app.include_router(routes(desk), dependencies=checks)
    app.api(client_endpoint(desk), name="edit", concurrency_limit=None, stream_every=0)  # the desk has the queue
    return app


async def _tell_zero_gpu(request: Request) -> None:
    """It looks for the visitor's token and the server's port where Gradio's own events leave them."""
    LocalContext.request.set(gr.Request(request))
    LocalContext.blocks.set(request.app.get_blocks())


def _sweep(desk: Desk, stopped: Event) -> None:
    while not stopped.wait(SWEEP_SECONDS):
        desk.history.expire()
