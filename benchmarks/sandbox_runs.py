"""What the sandbox's benchmarks share: `physicedit eval` on the validation scenes, which training never saw."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from physicedit_diffusers.evaluation.benchmarks.dataset import Errors, compare
from physicedit_diffusers.evaluation.generation import generate
from physicedit_diffusers.evaluation.pixels import open_picture
from physicedit_diffusers.evaluation.run import Run, Setup
from physicedit_diffusers.evaluation.scores import Metric, Tally
from physicedit_diffusers.evaluation.tables import Estimate
from physicedit_diffusers.fitting.loading import load_pipeline
from physicedit_diffusers.sandbox.dataset import validation_clips, write_dataset
from physicedit_diffusers.sandbox.model import WEIGHTS
from physicedit_diffusers.sandbox.world import Clip

BASE = WEIGHTS / "base"
CLIPS = {clip.id: clip for clip in validation_clips()}


def dataset(folder: Path) -> Path:
    if not (folder / "dataset" / "data").exists():
        write_dataset(folder / "dataset")
    return folder / "dataset"


def evaluate(
    folder: Path, name: str, load: Callable[[], Any] | None = None, limit: int | None = None, **settings: Any
) -> Run:
    """Edit the scenes, by default with the shipped model and `exact`, uncompiled. A rerun resumes."""
    settings = {"base": str(BASE), "checkpoint": str(WEIGHTS / "checkpoint"), "speed": "exact"} | settings
    setup = Setup(benchmark="dataset", data=str(dataset(folder)), split="validation", **settings)

    def load_uncompiled() -> Any:
        pipe = load_pipeline(setup.base, setup.checkpoint, device="cpu")
        pipe.optimize(setup.speed or "exact", compile=False)
        return pipe

    generate(folder / "runs" / name, setup, limit, load=load or load_uncompiled)
    return Run(folder / "runs" / name)


def nearest_errors(clip: Clip, picture: Image.Image) -> Errors:
    """Against the nearest right answer. `eval score` knows only the one that the clip shows."""
    source, result, *answers = (np.asarray(each) / 255 for each in (clip.frame(0), picture, *clip.answers()))
    found = (compare(source, answer, result) for answer in answers)
    return min(found, key=lambda each: each.inside / each.inside_if_unchanged)


def errors(run: Run) -> dict[str, Errors]:
    return {case.id: nearest_errors(CLIPS[case.id], open_picture(run.image(case))) for case in run.cases}


def error_ratio(*runs: Run) -> Metric:
    """Of the runs together, so that a scene is one draw of the bootstrap."""
    found = list(map(errors, runs))
    sums = {key: np.sum([each[key][:2] for each in found], axis=0) for key in found[0]}
    return Metric(title="Error ratio", note="", tallies={key: Tally(*pair) for key, pair in sums.items()})


def mean_of(values: dict[str, float | None]) -> Metric:
    return Metric(title="", note="", tallies={key: Tally(value) for key, value in values.items() if value is not None})


def show(estimate: Estimate, decimals: int = 3) -> str:
    if not estimate.interval:
        return ""
    value, low, high = (f"{number:.{decimals}f}" for number in (estimate.value, *estimate.interval))
    return f"{value} ({low} to {high})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")
