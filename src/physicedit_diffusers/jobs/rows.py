"""A job list: each row is the command's job, with the row's cells in place of its options."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..editing.paths import check_local_path
from ..fitting.lora_names import split_weight
from ..tables import as_path, read_rows
from ..terminal import say
from .job import Job

OTHER_NAMES = {
    "instruction": ("instructions", "prompt"),
    "output": ("output_file", "output_file_name", "output_filename", "output_name", "output_path"),
    "reference": ("references", "reference_image", "reference_photo"),
    "mask": ("mask_image",),
    "steps": ("num_inference_steps",),
    "guidance": ("cfg", "guidance_scale", "true_cfg_scale"),
    "negative_prompt": ("negative",),
    "lora": ("loras",),
}
FIELD_OF = {other: name for name, others in OTHER_NAMES.items() for other in others}
SEVERAL = ("reference", "lora")  # in one cell with `|` between them, or in numbered columns
OF_THE_WHOLE_RUN = ("attempts", "critic", "critic_key_env", "critic_url", "device", "overwrite", "recursive")
SWITCHES = ("change_map", "compare", "embed_prompt", "keep_detail", "lightning", "reasoning")
# A spreadsheet saves a truth value in its own language.
TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("false", "no", "off", "0", "none", "falsch", "faux", "falso", "onwaar"), False),
}


def listed_jobs(common: Job, folder: Path) -> list[Job]:
    """The jobs of the list `common.image`, whose results go to `folder`."""
    rows = list(read_rows(common.image, "image"))
    fields = _fields_of(list(dict.fromkeys(column for _, cells in rows for column in cells)), common.image)
    if unused := [column for column, field in fields.items() if field is None]:
        say(f"These columns of {common.image} are not used: {', '.join(unused)}.")
    jobs = []
    for where, cells in rows:
        given: dict[str, Any] = {}
        for column, cell in cells.items():
            if field := fields[column]:
                _add(given, field, cell, common.image.parent, where)
        if given:
            jobs.append(_job(common, given, folder, where))
    return jobs


def _fields_of(columns: list[str], path: Path) -> dict[str, str | None]:
    """What each column sets. Those that set nothing are people's own, such as notes."""
    names = {column: re.sub(r"[\s_-]+", "_", column).strip("_") for column in columns}
    fields: dict[str, str | None] = {}
    for column, name in names.items():
        unnumbered = FIELD_OF.get(stem := name.rstrip("0123456789").rstrip("_"), stem)
        if name in OF_THE_WHOLE_RUN:
            raise ValueError(f"{path}: `{column}` holds for the whole run. Give it to the command instead.")
        if unnumbered in SEVERAL:
            fields[column] = unnumbered
        elif name in Job.model_fields or name.removeprefix("no_") in ("embed_prompt", "keep_detail", "reasoning"):
            fields[column] = name
        elif name in FIELD_OF:
            fields[column] = None if FIELD_OF[name] in names.values() else FIELD_OF[name]
        else:
            absent = [field for field in Job.model_fields if field[0] == name[:1] and field not in names.values()]
            if meant := get_close_matches(name, absent, 1, cutoff=0.85):
                raise ValueError(f"{path}: `{column}` is not a known column. Do you mean `{meant[0]}`?")
            fields[column] = None
    return fields


def _add(given: dict[str, Any], field: str, cell: Any, home: Path, where: str) -> None:
    if field in SEVERAL:
        items = cell if isinstance(cell, list) else filter(None, map(str.strip, str(cell).split("|")))
        given.setdefault(field, []).extend(_value(field, item, home) for item in items)
        return
    if field.startswith("no_"):
        if str(cell).lower() not in TRUTH:
            raise ValueError(f"{where}: `{field}` must be TRUE or FALSE.")
        if not TRUTH[str(cell).lower()]:
            return
        field, cell = field.removeprefix("no_"), False
    if field in given:
        raise ValueError(f"{where} sets `{field}` in two columns.")
    given[field] = _value(field, cell, home)


def _value(field: str, cell: Any, home: Path) -> Any:
    if field in SWITCHES and str(cell).lower() in TRUTH:
        return TRUTH[str(cell).lower()]
    if not isinstance(cell, str):
        return cell
    match field:
        case "image" | "reference" | "mask":
            check_local_path(cell)
            return _beside(home, cell)
        case "output":
            return as_path(cell)
        case "base" | "checkpoint" | "lora":  # or a Hub id
            return str(_beside(home, cell)) if _beside(home, split_weight(cell)[0]).exists() else cell
        case "guidance":
            return cell.replace(",", ".")
        case "speed":
            return cell.lower()
    return cell.replace("\xa0", " ")  # of pasted text; the tokenizer would not take it for a space


def _beside(home: Path, cell: str) -> Path:
    path = as_path(cell)
    return path.expanduser() if path.parts[:1] == ("~",) else home / path


def _job(common: Job, given: dict[str, Any], folder: Path, where: str) -> Job:
    job = Job.check(common.model_dump(exclude={"image"}) | given, where)
    if not job.instruction.strip():
        raise ValueError(f"{where} has no `instruction`, and the command gives none.")
    if job.output is None:
        return job
    if job.output.anchor or ".." in job.output.parts:
        raise ValueError(f"{where}: `output` must stay inside the output folder, and {job.output} does not.")
    return job.model_copy(update={"output": folder / job.output})
