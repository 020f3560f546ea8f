"""Converting a model to its compact form, a file at a time, so that a rerun resumes."""

import json
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from filelock import FileLock
from tqdm import tqdm

from ..atomic import atomic_path, refuse_occupied
from ..editing.defaults import RESOLUTIONS
from ..editing.hub.checkpoint import read_metadata, write_weights
from ..editing.hub.compact import compact_files
from ..editing.hub.locating import read_checkpoint
from ..editing.hub.repository import write_repository
from ..editing.pipeline import PhysicEditPipeline
from .anatomy import Anatomy, anatomy_of
from .files import ModelFiles
from .footprint import compact_bytes
from .machine import GB, Machine, disk_lack

REPORT_FILE = "conversion.json"
COPIED_COMPONENTS = ("vae", "tokenizer", "processor")


def export_compact(files: ModelFiles, folder: Path) -> None:
    """Write the compact model in `folder`, which must be new or empty."""
    refuse_occupied(folder)
    model = anatomy_of(files)
    if model.is_compact or model.has_quantised_transformer or model.has_quantised_encoder:
        raise ValueError("This model is quantised already, and a second rounding would only add error.")
    if lack := conversion_disk_lack(files, model, folder):
        raise ValueError(f"The compact model needs {lack}. Nothing was downloaded.")
    convert_once(files, folder.resolve(), Machine.detect().device)


def conversion_disk_lack(files: ModelFiles, model: Anatomy, folder: Path) -> str | None:
    done = _bytes_in(_draft_of(files, folder.resolve()))
    return disk_lack(files.downloads() | {folder: compact_bytes(model) - done})


def convert_once(files: ModelFiles, folder: Path, device: torch.device) -> None:
    """`folder` appears when it is whole. Of several processes, one converts and the others wait."""
    draft = _draft_of(files, folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock := draft.with_suffix(".lock")):
        if not (folder / REPORT_FILE).exists():
            for leftover in draft.glob("*/.*"):  # of a kill
                leftover.unlink()
            _convert(files, draft, device if device.type == "cuda" else torch.device("cpu"))
            draft.replace(folder)
    lock.unlink(missing_ok=True)


def describe_conversion(folder: Path) -> str:
    errors = json.loads((folder / REPORT_FILE).read_bytes())["relative_error"]
    parts = (f"{kind} {error['mean']:.2%} (worst {error['worst']:.2%})" for kind, error in errors.items())
    return f"{_bytes_in(folder) / GB:.1f} GB. Error of a layer's output: {', '.join(parts)}."


@torch.no_grad()
def _convert(files: ModelFiles, draft: Path, device: torch.device) -> None:
    assert files.checkpoint is not None
    checkpoint = read_checkpoint(files.checkpoint, files.weight_name)
    base = files.base.fetch(files.base_patterns)
    # In the dtype that they are stored in, the weights stay mapped from their files.
    dtype = torch.bfloat16 if anatomy_of(files).bytes_a_weight == 2 else torch.float32
    pipeline = PhysicEditPipeline.from_pretrained(base, dtype=dtype)
    pipeline.load_physicedit(checkpoint)

    errors: dict[str, list[float]] = defaultdict(list)
    parts = compact_files(pipeline.transformer, pipeline.text_encoder, draft, device)
    for path, compute in tqdm(parts.items(), "Converting", unit="file", delay=1):
        if not path.exists():
            weights, measured = compute()
            with atomic_path(path) as unfinished:
                write_weights(weights, unfinished, errors=json.dumps(measured))
        for kind, values in json.loads(read_metadata(path)["errors"]).items():
            errors[kind] += values

    for name in COPIED_COMPONENTS:
        (draft / name).mkdir(exist_ok=True)
        for file in filter(Path.is_file, (base / name).iterdir()):
            shutil.copyfile(file, draft / name / file.name)
    settings = {"scheduler": pipeline.scheduler, "resolutions": {name: pipeline.config[name] for name in RESOLUTIONS}}
    compact = replace(checkpoint, base=None, teacher=None, compact=draft, **settings)
    write_repository(compact, draft, {name: pipeline.config[name] for name in COPIED_COMPONENTS})
    report = {kind: {"mean": fmean(values), "worst": max(values)} for kind, values in errors.items()}
    (draft / REPORT_FILE).write_text(json.dumps({"relative_error": report}, indent=2) + "\n", encoding="utf-8")


def _draft_of(files: ModelFiles, folder: Path) -> Path:
    """Named after the model, so that no rerun builds on the layers of another."""
    return folder.with_name(f".{folder.name}.{files.digest()}.converting")


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
