"""What to edit: one photo, a folder of photos, or a list."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..editing.paths import check_local_path
from ..tables import TABLE_SUFFIXES
from ..terminal import say
from .job import Job
from .naming import real
from .results import RESULT_FORMATS
from .rows import listed_jobs
from .tasks import Task, plan_tasks

PHOTO_SUFFIXES = {*RESULT_FORMATS, ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif"}
WORKBOOK_SUFFIXES = {".numbers", ".ods", ".xls", ".xlsb", ".xlsm", ".xlsx"}


def list_tasks(common: Job, output: Path, recursive: bool = False) -> list[Task]:
    """The work of a command whose `image` may also be a folder or a list, and whose `output` is then a folder."""
    source, suffix = common.image, common.image.suffix.lower()
    _refuse_mistaken_arguments(common)
    is_list = suffix in TABLE_SUFFIXES and not source.is_dir()
    if (is_list or source.is_dir()) and (output.is_file() or output.suffix.lower() in RESULT_FORMATS):
        raise ValueError(f"{source} holds several jobs, so --output must be a folder, not {output}.")
    if recursive and not source.is_dir():
        raise ValueError(f"--recursive needs a folder of photos, not {source}.")
    if common.output_format and RESULT_FORMATS.get(output.suffix.lower()) not in (None, RESULT_FORMATS[common.suffix]):
        raise ValueError(f"--output-format is {common.output_format}, but --output is {output}.")
    if is_list:
        jobs = listed_jobs(common, output)
    elif not common.instruction.strip():
        raise ValueError('Say what to do, as in: physicedit edit photo.jpg "Turn off the lamp" -o out.png')
    elif source.is_dir():
        jobs = _folder_jobs(common, output, recursive)
    else:
        jobs = [common if output.is_dir() or not output.suffix else common.model_copy(update={"output": output})]
    if not jobs:
        raise ValueError(f"{source} holds no photos to edit.")
    if common.padding_mask_crop is not None and not any(job.mask for job in jobs):
        raise ValueError("--padding-mask-crop needs a --mask.")
    return plan_tasks(jobs, output, source.parent if is_list else None, source if source.is_dir() else None)


def _refuse_mistaken_arguments(common: Job) -> None:
    source, text = common.image, common.instruction.strip()
    check_local_path(source)
    if not source.exists():
        raise FileNotFoundError(f"{source} does not exist.")
    if source.suffix.lower() in WORKBOOK_SUFFIXES:
        raise ValueError(f'{source} is a workbook. Save the sheet as "CSV UTF-8", and give that.')
    if source.suffix.lower() in (".json", ".txt"):
        raise ValueError(f"{source} is neither a photo nor a list, which ends in {', '.join(TABLE_SUFFIXES)}.")
    names_a_file = Path(text).suffix.lower() in (*PHOTO_SUFFIXES, *TABLE_SUFFIXES)
    if names_a_file and (" " not in text or real(Path(text[-200:])).is_file()):
        raise ValueError(
            f"{text} is a file's name, where the instruction belongs. To edit several photos, give their folder or a "
            "list; to show the model a further one, use --reference."
        )


def _folder_jobs(common: Job, output: Path, recursive: bool) -> list[Job]:
    if real(output) == real(common.image):
        raise ValueError("--output must be another folder than the photos', or a rerun would edit the results.")
    aids = {real(path) for path in (common.mask, *common.reference) if path}
    photos = (path for path in _walk_photos(common.image, real(output)) if real(path) not in aids)
    jobs = []
    for path in photos:
        if path.parent != common.image and not recursive:
            say(f"The subfolders of {common.image} are skipped, such as {path.parent}. --recursive edits their photos.")
            break
        jobs.append(common.model_copy(update={"image": path}))
    return jobs


def _walk_photos(directory: Path, output_directory: Path) -> Iterator[Path]:
    """A directory's own photos come before those of its subdirectories. Hidden entries and results are left out."""
    entries = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    yield from (path for path in entries if path.suffix.lower() in PHOTO_SUFFIXES and not path.is_dir())
    for path in entries:
        is_cycle = path.is_symlink() and any(real(path) == real(parent) for parent in path.absolute().parents)
        if path.is_dir() and os.access(path, os.R_OK) and real(path) != output_directory and not is_cycle:
            yield from _walk_photos(path, output_directory)
