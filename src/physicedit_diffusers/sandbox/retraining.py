"""The sandbox model from nothing: pretraining, simulated clips, then the project's own trainer."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..atomic import atomic_path, write_text
from ..editing.hub.locating import read_checkpoint
from ..editing.hub.repository import write_repository
from ..training.config import TrainConfig
from ..training.run import train
from .dataset import write_dataset
from .pretraining.base import Steps, pretrain

RECIPE = Path(__file__).parent / "recipe.yaml"
WORLD = {"format_version": 2}


def retrain(folder: Path) -> bool:
    """Write `weights` in `folder`, laid out as the shipped ones. `False` means that a signal stopped the run first."""
    base, dataset, run = folder / "base", folder / "dataset", folder / "run"
    _claim(folder)
    write_dataset(dataset)
    if not base.exists():
        pretrain(base, folder / "parts", Steps())
    if not train(recipe(base, dataset, run)):
        return False
    if not (folder / "weights").exists():
        gather_weights(base, run / "model", folder / "weights")
    return True


def _claim(folder: Path) -> None:
    """Parts that were trained on other scenes must not be taken for finished."""
    record = folder / "world.json"
    if (folder / "dataset").exists() and not (record.exists() and json.loads(record.read_bytes()) == WORLD):
        raise ValueError(f"{folder} holds work on another version of the sandbox's scenes. Choose a new folder.")
    write_text(record, json.dumps(WORLD))


def recipe(base: Path, dataset: Path, output: Path, **changes: Any) -> TrainConfig:
    """The shipped model's settings, with the features cached beside the output."""
    places = {"base": str(base), "dataset": str(dataset), "output": output, "cache": output.parent / "features"}
    return TrainConfig.load(RECIPE, **places, **changes)


def gather_weights(base: Path, model: Path, folder: Path) -> None:
    """Only what editing needs: no teacher, no copy of the code, and no path of this machine."""
    with atomic_path(folder) as draft:
        shutil.copytree(base, draft / "base")
        write_repository(replace(read_checkpoint(str(model)), base=None, teacher=None), draft / "checkpoint")
        for file in [*draft.rglob("*.py"), *draft.rglob("README.md")]:
            file.unlink()
