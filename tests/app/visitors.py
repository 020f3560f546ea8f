"""Visitors without a browser, and a model that waits for the test."""

import io
import math
import time
from threading import Condition
from uuid import uuid4

import httpx
from PIL import Image

PATIENCE = 60
REASONING_TOKENS = 12
BRIEF = {"instruction": "Melt it", "reasoning": "It drips.", "steps": 2}


class Gate:
    """A hook for the transformer, which holds it after a number of passes, or makes it fail."""

    def __init__(self):
        self.changed, self.left, self.passes, self.error = Condition(), math.inf, 0, None

    def __call__(self, *_):
        with self.changed:
            self.changed.wait_for(lambda: self.left > 0)
            self.left, self.passes = self.left - 1, self.passes + 1
        if self.error:
            raise self.error

    def hold(self, after=0):
        with self.changed:
            self.left = after
            self.changed.notify_all()

    def open(self):
        self.hold(after=math.inf)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


class Visitor(httpx.Client):
    """Asks what the page asks."""

    def __init__(self, url, headers=None, **options):
        headers = {"X-Visitor": uuid4().hex} | (headers or {})
        super().__init__(base_url=url, headers=headers, timeout=PATIENCE, verify=False, **options)

    def add(self, path):
        return self.post("pictures", files={"file": (path.name, path.read_bytes())})

    def order(self, path, options=BRIEF, **order):
        return self.post("edits", json={"photo": self.add(path).json()["id"], "options": options} | order)

    def entries(self):
        return self.get("edits").json()

    def ended(self):
        eventually(lambda: all(entry["seconds_left"] is not None for entry in self.entries()))
        return self.entries()

    def result(self, entry):
        return Image.open(io.BytesIO(self.get(f"pictures/{entry['result']['id']}/result.png").content))

    def edit(self, path, files=None, **fields):
        """By the form API."""
        files = {name: (file.name, file.read_bytes()) for name, file in ({"image": path} | (files or {})).items()}
        return self.post("edit", files=files, data=BRIEF | fields)
