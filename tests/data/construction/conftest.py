from collections import Counter

import pytest
import yaml
from datasets import load_dataset
from typer.testing import CliRunner

from physicedit_diffusers.cli import app
from physicedit_diffusers.data.packing import finished_rows
from tests.browser import browser, visit  # noqa: F401
from tests.chat_server import ChatServer
from tests.data.clips import write_clip
from tests.data.construction.filming import picture, short_film
from tests.data.construction.models import physicist
from tests.data.construction.takes import Event, Take


class Project:
    """A folder with a recipe whose chat models are all `server`."""

    def __init__(self, folder, server):
        self.server, self.recipe = server, folder / "recipe.yaml"
        self.footage, self.output = folder / "clips", folder / "out"
        self.chat = {"model": "physicist", "base_url": server.url, "retries": 0}
        self.settings = {"output": str(self.output), "footage": str(self.footage)}
        self.settings |= dict.fromkeys(["principles", "verification", "annotation"], self.chat)

    def add_clip(self, name, **filming):
        seed = sum(path.is_file() for path in self.footage.rglob("*"))
        return write_clip(self.footage / name, short_film(seed, **filming))

    def add_take(self, name, *events, seconds=5, flaws=(), seed=0):
        take = Take(tuple(Event(*event) for event in events), seconds, flaws, seed=seed)
        frames = take.film(picture(seed), picture(seed + 100), (208, 120))
        return write_clip(self.footage / name, frames, options={"preset": "ultrafast"})

    def arguments(self, **changes):
        self.settings |= changes
        self.recipe.write_text(yaml.safe_dump(self.settings))
        return ["data", "build", str(self.recipe)]

    def build(self, *flags, **changes):
        """Run the command, and return what it printed. `self.asked` then counts this run's requests."""
        self.server.requests.clear()
        return CliRunner().invoke(app, [*self.arguments(**changes), *flags], catch_exceptions=False).stdout

    @property
    def asked(self):
        return Counter(request.schema for request in self.server.requests)

    @property
    def rows(self):
        splits = load_dataset(str(self.output / "dataset"), streaming=True)
        return {row["id"]: row for split in splits.values() for row in split}

    @property
    def page(self):
        """The report's markup, with that of its clips."""
        files = [self.output / "report" / "index.html", *self.output.glob("report/*/*.js")]
        return "".join(file.read_text("utf-8") for file in files)

    @property
    def splits(self):
        return {
            row: split for split in ("train", "validation") for row in finished_rows(self.output / "dataset", split)
        }

    def overrule(self, *entries):
        self.recipe.with_suffix(".overrides.yaml").write_text(yaml.safe_dump(list(entries)))


@pytest.fixture
def project(tmp_path):
    with ChatServer(physicist) as server:
        yield Project(tmp_path, server)
