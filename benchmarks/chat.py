"""Requests a second against an endpoint with 200 ms of latency, beside the ceiling and the bare `openai` client.

python -m benchmarks.chat [--concurrency 16] [--rounds 25]

The stages are timed as a build runs them: reading the frames, asking, checking the reply and storing it.
"""

import base64
import multiprocessing
import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import openai
import typer

from physicedit_diffusers.data.construction.build import Build
from physicedit_diffusers.data.construction.config import BuildConfig
from physicedit_diffusers.data.construction.stages.chat import ChatStage
from physicedit_diffusers.data.construction.stages.keyframes import numbered_frames
from tests.chat_server import ChatServer
from tests.data.clips import write_clip
from tests.data.construction.filming import short_film
from tests.data.construction.models import physicist

LATENCY = 0.2


def serve(pipe: Connection) -> None:
    """In a process of its own, so that it does not share the client's interpreter lock."""
    with ChatServer(lambda request: physicist(request) if "response_format" in request.body else "") as server:
        server.latency, server.requests = LATENCY, deque(maxlen=0)
        pipe.send(server.url)
        pipe.recv()


def ask_bare(url: str, jpegs: list[bytes], count: int, concurrency: int) -> None:
    urls = [f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" for jpeg in jpegs]
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": each}} for each in urls]}]
    api = openai.OpenAI(base_url=url, api_key="none")
    with ThreadPoolExecutor(concurrency) as pool:
        list(pool.map(lambda _: api.chat.completions.create(model="m", messages=messages), range(count)))


def main(concurrency: int = 16, rounds: int = 25) -> None:
    count, ceiling = concurrency * rounds, concurrency / LATENCY

    def report(name: str, work: Callable[[], None]) -> None:
        start, cpu_start = time.perf_counter(), time.process_time()
        work()
        rate, cpu = count / (time.perf_counter() - start), (time.process_time() - cpu_start) / count
        print(f"{name:14}{rate:7.1f} a second, {rate / ceiling:4.0%} of the ceiling, {cpu * 1000:4.1f} ms of CPU each")

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
    chat = {"model": "m", "base_url": ours.recv(), "concurrency": concurrency}
    with tempfile.TemporaryDirectory() as folder:
        footage = Path(folder, "melting")
        video = write_clip(footage / "0.mp4", short_film(size=(832, 480))[::2]).read_bytes()
        for number in range(count):  # An empty trailing box of its own length keeps each from being a copy.
            (footage / f"{number}.mp4").write_bytes(video + (8 + number).to_bytes(4) + b"free" + bytes(number))
        models = dict.fromkeys(["principles", "verification", "annotation"], chat)
        job = Build(BuildConfig(output=folder, footage=footage, events={"find": False}, **models))
        clips = job.list_clips()
        for stage in job.stages:
            run = partial(stage.run, clips, processes=1, show_progress=False)
            report(stage.name, run) if isinstance(stage, ChatStage) else run()
            clips = stage.load(clips)
            assert [clip.status for clip in clips] == ["kept"] * count
        jpegs = numbered_frames(job.store, clips[0])[1::2]
        report("bare openai", partial(ask_bare, chat["base_url"], jpegs, count, concurrency))
    print(f"{count} requests each, with 8 frames of {sum(map(len, jpegs)) // 1000} kB; ceiling {ceiling:.0f} a second")


if __name__ == "__main__":
    typer.run(main)
