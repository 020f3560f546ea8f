"""`model/` in a run's folder: the last step as a Hub repo."""

import itertools
import shutil
from pathlib import Path

import torch

from ..editing.hub.checkpoint import Checkpoint
from ..editing.hub.locating import read_checkpoint
from ..editing.hub.repository import write_repository
from .notices import announce


def write_model(step: Path, folder: Path) -> None:
    """People add to a model's card and folder, so one of this step is left alone, and any other is moved aside."""
    checkpoint = read_checkpoint(step, with_teacher=True)
    if _holds(folder, checkpoint):
        announce(f"The run is finished, and its model is {folder}.")
        return
    draft = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)  # from a kill
    try:
        write_repository(checkpoint, draft)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        raise OSError(
            f"{folder} could not be written ({error.__cause__ or error}). The training is safe in {step}: "
            "make room, and run the same command."
        ) from error
    if folder.exists():
        names = (folder.with_name(f"earlier-{folder.name}-{number}") for number in itertools.count(1))
        announce(f"The earlier model is now {folder.rename(next(name for name in names if not name.exists()))}.")
    announce(f"Wrote {draft.rename(folder)}.")


def _holds(folder: Path, checkpoint: Checkpoint) -> bool:
    try:
        lora = read_checkpoint(folder).lora
    except (OSError, ValueError):
        return False
    # Zeros stand in for the layers that a step of format 1 leaves out.
    trained = ((key, weight) for key, weight in checkpoint.lora.items() if weight.any())
    return all(key in lora and torch.equal(lora[key], weight) for key, weight in trained)
