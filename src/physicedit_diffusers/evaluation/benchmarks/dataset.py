"""Any dataset in the project's row schema. Its true outcomes take the place of a judge."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ...terminal import say
from ..pixels import decibels, open_picture
from ..run import Case, Run, Setup, file_stem, for_each
from ..scores import Metric, Tally
from .base import Benchmark, Entry
from .fetching import Table

CHANGE = 20  # levels of 255 in any channel, which is above what compression leaves in a still scene
BAND = 24  # rows that are compared at once; a whole photo in floats would take a gigabyte
HELD_OUT = ("validation", "test")
LABELS = ("id", "domain", "transition", "instruction")


class Errors(NamedTuple):
    """Against the true outcome. An empty region has no error and no PSNR."""

    inside: float
    inside_if_unchanged: float
    outside_psnr: float | None


WORST = Errors(inside=255, inside_if_unchanged=CHANGE / 3, outside_psnr=0)


def compare(source: np.ndarray, target: np.ndarray, result: np.ndarray | None) -> Errors:
    """All are (height, width, 3) in [0, 1]. No result is as wrong as a picture can be."""
    return _errors(_sums(source, target, result))


def _sums(source: np.ndarray, target: np.ndarray, result: np.ndarray | None) -> np.ndarray:
    """What adds up over parts of a picture, in the order in which `_errors` names it."""
    change = np.abs(target - source)
    error = np.maximum(target, 1 - target) if result is None else np.abs(target - result)
    is_over = change > (CHANGE + 0.5) / 255
    changed = np.repeat(is_over[..., 0] | is_over[..., 1] | is_over[..., 2], 3).reshape(change.shape)
    parts = (changed, error * changed, change * changed, ~changed, np.square(error) * ~changed)
    return np.array([part.sum(dtype=np.float64) for part in parts])


def _errors(sums: np.ndarray) -> Errors:
    inside, error, change, outside, squared_error = sums.tolist()
    scale = 255 / max(inside, 1)
    return Errors(error * scale, change * scale, decibels(squared_error / outside) if outside else None)


class OwnDataset(Benchmark):
    title = "Dataset"

    def complete(self, setup: Setup, data: str) -> Setup:
        from ...data.loading import splits_of

        if setup.split:
            return setup
        splits = splits_of(data)
        if not (fitting := [name for name in HELD_OUT if name in splits] or (splits if len(splits) == 1 else [])):
            raise ValueError(f"Choose one of the splits of {data} with --split: {', '.join(splits)}.")
        if fitting[0] != HELD_OUT[0]:
            say(f"{data} has no `{HELD_OUT[0]}` split, so this is a run on `{fitting[0]}`.")
        return setup.model_copy(update={"split": fitting[0]})

    def read(self, data: str, setup: Setup) -> list[Entry]:
        from ...data.loading import open_dataset

        columns = (*LABELS, "source_image", "target_image")
        table = Table(open_dataset(data, str(setup.split), columns=columns), data)
        return [
            Entry(
                Case(
                    id=row["id"],
                    groups=(row["domain"], row["transition"] or "unnamed"),
                    instruction=row["instruction"],
                    image=f"images/{file_stem(row['id'])}.png",
                ),
                sources=[partial(table.picture, number, "source_image")],
                target=partial(table.picture, number, "target_image"),
            )
            for number, row in enumerate(table.rows(LABELS))
        ]

    def measure(self, run: Run) -> dict[str, Metric]:
        errors = for_each(partial(_measure, run), run.cases, "Measuring")
        changing = {case_id: each for case_id, each in errors.items() if each.inside_if_unchanged}
        region = f"The changed region is where source and true outcome differ by more than {CHANGE} levels of 255."
        return {
            "error_ratio": Metric(
                title="Error ratio",
                note=f"Error inside the changed region, over that of returning the source unchanged. {region}",
                lower_is_better=True,
                decimals=3,
                tallies={key: Tally(each.inside, each.inside_if_unchanged) for key, each in changing.items()},
            ),
            "inside_error": Metric(
                title="Error inside",
                note="Mean absolute error against the true outcome inside the changed region, in levels of 255.",
                lower_is_better=True,
                tallies={key: Tally(each.inside) for key, each in changing.items()},
            ),
            "outside_psnr": Metric(
                title="PSNR outside",
                note="PSNR against the true outcome outside the changed region, in dB.",
                tallies={
                    key: Tally(each.outside_psnr) for key, each in errors.items() if each.outside_psnr is not None
                },
            ),
        }


def _measure(run: Run, case: Case) -> Errors:
    if case.target is None:  # its inputs were unreadable
        return WORST
    source, target = (open_picture(run.folder / path) for path in (case.sources[0], case.target))
    result = open_picture(path) if (path := run.image(case)) else None
    resized = (each and each.resize(source.size, Image.Resampling.BILINEAR) for each in (source, target, result))
    pictures = [None if each is None else np.asarray(each) for each in resized]

    def band(top: int) -> list[Any]:
        return [None if each is None else each[top : top + BAND] / np.float32(255) for each in pictures]

    return _errors(np.sum([_sums(*band(top)) for top in range(0, source.height, BAND)], axis=0))
