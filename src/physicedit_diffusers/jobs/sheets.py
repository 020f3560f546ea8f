"""Pictures to look at beside the results: before and after, the change map, and the variants to choose from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from ..fitting.files import digest_of
from .fingerprints import file_digest
from .integrity import is_cut_result, is_untouched
from .naming import TAG_LENGTH, key_of, marked, named
from .results import read_record, save_result
from .tasks import Task

COMPARISON_SIDE, VARIANT_SIDE = 1024, 640
LABEL_HEIGHT, LABEL_WIDTH = 32, 220


@dataclass(frozen=True)
class Sheet:
    kind: str
    name: Path
    photo: Path
    results: dict[int, Path]  # by seed
    embed_prompt: bool

    @property
    def first(self) -> Path:
        return next(iter(self.results.values()))

    @property
    def fingerprint(self) -> str:
        return digest_of(
            [self.kind, *map(file_digest, self.results.values()), *["no prompt"] * (not self.embed_prompt)]
        )

    def place(self, taken: set[str]) -> Path | None:
        """Where to write it, or `None` if it is there. `taken` has the keys of the names that results ask for."""
        # Release 0.1.0 gave a comparison its result's fingerprint.
        own, former = self.fingerprint, (read_record(self.first) or {}).get("fingerprint")
        for path in (self.name, marked(self.name, own[:TAG_LENGTH])):
            if key_of(path) in taken:
                continue
            if not path.exists() or is_cut_result(path):
                return path
            record = read_record(path) or {}
            if "fingerprint" in record and record["fingerprint"] in (own, former):
                return None
            if record.get("sheet") == self.kind and record.get("of") == self.first.name and is_untouched(path):
                return path
        raise FileExistsError(f"{self.name} exists and is no earlier sheet. Move it, or choose another output.")

    def save(self, path: Path) -> None:
        if self.kind == "compare":
            picture = _side_by_side(self.photo, self.first)
        elif self.kind == "changes":
            from ..editing.images.change_map import compute_change_map  # late, as in `_small`

            picture = compute_change_map(self.photo, self.first)
        else:
            picture = _grid({"photo": self.photo} | {f"seed {seed}": file for seed, file in self.results.items()})
        own = {"sheet": self.kind, "of": self.first.name, "fingerprint": self.fingerprint}
        of_result = {key: value for key, value in (read_record(self.first) or {}).items() if key != "review"}
        save_result(picture, path, of_result | own)


def sheets_of(task: Task) -> Iterator[Sheet]:
    """Of a task whose results are all made."""
    job, photo = task.job, task.photos()[-1]
    paths = {result.seed: result.path for result in task.results if result.path}
    for seed, path in paths.items() if job.compare else ():
        yield Sheet("compare", marked(path, "compare"), photo, {seed: path}, job.embed_prompt)
    for seed, path in paths.items() if job.change_map else ():
        yield Sheet("changes", named(path.parent, path.stem, "changes"), photo, {seed: path}, job.embed_prompt)
    if job.variants > 1:
        first = paths[job.seed]
        name = marked(first.with_stem(first.stem.removesuffix(f".seed{job.seed}")), "variants")
        yield Sheet("variants", name, photo, paths, job.embed_prompt)


def _side_by_side(photo: Path, result: Path) -> Image.Image:
    after = _small(result, COMPARISON_SIDE)
    gap = max(2, after.width // 100)
    sheet = Image.new("RGB", (2 * after.width + gap, after.height), "white")
    sheet.paste(_small(photo, COMPARISON_SIDE).resize(after.size))
    sheet.paste(after, (after.width + gap, 0))
    return sheet


def _grid(files: dict[str, Path]) -> Image.Image:
    pictures = {label: _small(file, VARIANT_SIDE) for label, file in files.items()}
    gap, columns = LABEL_HEIGHT // 4, math.ceil(math.sqrt(len(pictures)))
    width = max(LABEL_WIDTH, *(picture.width for picture in pictures.values())) + gap
    height = max(picture.height for picture in pictures.values()) + LABEL_HEIGHT + gap
    sheet = Image.new("RGB", (columns * width + gap, math.ceil(len(pictures) / columns) * height), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(LABEL_HEIGHT // 2)
    for place, (label, picture) in enumerate(pictures.items()):
        left, top = gap + place % columns * width, place // columns * height
        draw.text((left, top + LABEL_HEIGHT / 2), label, "black", font, "lm")
        sheet.paste(picture, (left, top + LABEL_HEIGHT))
    return sheet


def _small(file: Path, side: int) -> Image.Image:
    from ..editing.images.colour import to_srgb
    from ..editing.images.photos import open_original  # late, so that a finished run ends without torch

    picture = open_original(file)
    picture.thumbnail((side, side))
    return to_srgb(picture)
