"""`physicedit export`: a checkpoint as a model repo."""

from dataclasses import replace
from pathlib import Path

from ..atomic import new_folder
from ..editing.hub.locating import read_checkpoint
from ..editing.hub.repository import write_repository
from ..fitting.files import base_for


def export(source: str, folder: Path, base: str | None, weight_name: str | None = None) -> None:
    """Write the repo, for `base` if given, else for the checkpoint's own. The base's weights are not needed."""
    with new_folder(folder) as draft:
        checkpoint = read_checkpoint(source, weight_name, with_teacher=True)
        if checkpoint.compact:
            raise ValueError(f"{source} is a compact model, and so a repo already. Copy or publish it as it is.")
        write_repository(replace(checkpoint, base=base or base_for(source)), draft)
