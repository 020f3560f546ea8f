"""Reading a checkpoint, whichever form it has and wherever it lies."""

from os import PathLike
from pathlib import Path
from typing import Any

from .checkpoint import Checkpoint
from .contents import TEACHER_FILE, checkpoint_files, choose_weights, is_step
from .released import read_released
from .repository import read_repository
from .sources import INDEX_FILE, Source, locate
from .steps import read_step


def read_checkpoint(
    name: str | PathLike[str] | Source, weight_name: str | None = None, with_teacher: bool = False, **hub_options: Any
) -> Checkpoint:
    """Read a released file, an exported repo or a run's step from a path or a Hub id.

    `with_teacher` also fetches the teacher.
    """
    source = locate(name, **hub_options)
    folder = source.fetch([*checkpoint_files(source, weight_name), *([TEACHER_FILE] if with_teacher else [])])
    if source.is_file:
        return read_released(Path(source.name))
    if weight_name is None and INDEX_FILE in source.sizes:
        return read_repository(folder)
    if is_step(source):
        return read_step(folder, with_teacher, read_checkpoint)
    return read_released(folder / choose_weights(source, weight_name))
