"""The model repo: a folder that diffusers loads with nothing of this project installed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import diffusers
from diffusers import SchedulerMixin
from diffusers.utils import SAFETENSORS_WEIGHTS_NAME

from ..defaults import RESOLUTIONS
from ..formats import refuse_newer
from ..method.adapter import COMPACT_FORMAT, MODEL_FORMAT
from ..public_fields import filter_saved_configs
from .bundle import bundle_source, partial_bundle
from .card import model_card
from .checkpoint import Checkpoint, build_adapter, explained_write, read_weights, write_weights
from .contents import ADAPTER_FOLDER, LORA_FILE, TEACHER_FILE
from .sources import INDEX_FILE, read_json


def write_repository(checkpoint: Checkpoint, folder: Path, components: dict[str, Any] | None = None) -> None:
    """Write `checkpoint` into `folder`. `components` has the index's entries for what the caller saves beside it."""
    base, index = checkpoint.base and lasting_name(checkpoint.base), (components or {}) | checkpoint.resolutions
    # The oldest format that can hold it, so that earlier releases read what they can.
    checkpoint.adapter.register_to_config(format_version=COMPACT_FORMAT if checkpoint.compact else MODEL_FORMAT)
    with explained_write(folder):
        checkpoint.adapter.save_pretrained(folder / ADAPTER_FOLDER)
    if not checkpoint.compact:
        write_weights(checkpoint.lora, folder / LORA_FILE)
    if checkpoint.teacher:
        write_weights(checkpoint.teacher, folder / TEACHER_FILE)
    if checkpoint.scheduler:
        checkpoint.scheduler.save_pretrained(folder / "scheduler")
        index["scheduler"] = ["diffusers", type(checkpoint.scheduler).__name__]
    filter_saved_configs(folder)
    index |= {
        "_class_name": ["pipeline", "PhysicEditPipeline"],
        "_diffusers_version": diffusers.__version__,
        "_base_depth": checkpoint.depth,
        "auto_map": {"AutoModel": f"{ADAPTER_FOLDER}.TransitionQueryAdapter"},
        "base_model": base,
        ADAPTER_FOLDER: [ADAPTER_FOLDER, "TransitionQueryAdapter"],
    }
    texts = {
        "pipeline.py": bundle_source(),
        f"{ADAPTER_FOLDER}/{ADAPTER_FOLDER}.py": partial_bundle(
            "formats", "public_fields", "publishing", "method.adapter"
        ),
        "README.md": model_card(base, checkpoint),
        INDEX_FILE: json.dumps(index, indent=2) + "\n",  # last, so that a half-written folder is no repo
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def lasting_name(base: str) -> str:
    """A Hub id, or a folder's path that holds from any working directory."""
    return str(Path(base).resolve()) if Path(base).is_dir() else base


@contextmanager
def staged_files(folder: Path) -> Iterator[Path]:
    """Yield a place to write files, which replace those in `folder` once all of them are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as draft:
        yield Path(draft)
        for file in sorted(filter(Path.is_file, Path(draft).rglob("*")), key=lambda file: file.name == INDEX_FILE):
            (place := folder / file.relative_to(draft)).parent.mkdir(exist_ok=True)
            file.replace(place)


def read_repository(folder: Path) -> Checkpoint:
    index = read_json(folder / INDEX_FILE)
    if ADAPTER_FOLDER not in index:
        raise ValueError(f"{folder} holds a pipeline without a PhysicEdit checkpoint. Did you mean it as the base?")
    config = read_json(folder / ADAPTER_FOLDER / "config.json")
    refuse_newer(folder, config["format_version"], COMPACT_FORMAT)
    is_whole = config["format_version"] == COMPACT_FORMAT
    adapter_file, teacher_file = folder / ADAPTER_FOLDER / SAFETENSORS_WEIGHTS_NAME, folder / TEACHER_FILE
    return Checkpoint(
        adapter=build_adapter(config, read_weights(adapter_file), adapter_file),
        lora={} if is_whole else read_weights(folder / LORA_FILE),
        depth=index["_base_depth"],
        base=index["base_model"],
        teacher=read_weights(teacher_file) if teacher_file.exists() else None,
        scheduler=_read_scheduler(folder / "scheduler", index["scheduler"][1]) if "scheduler" in index else None,
        resolutions={name: index[name] for name in RESOLUTIONS if name in index},
        compact=folder if is_whole else None,
    )


def _read_scheduler(folder: Path, class_name: str) -> SchedulerMixin:
    kind: type[SchedulerMixin] = getattr(diffusers, class_name, object)
    if SchedulerMixin not in getattr(kind, "__mro__", ()):
        raise ValueError(f"{folder} holds a {class_name}, which is no scheduler of diffusers {diffusers.__version__}.")
    return kind.from_pretrained(folder)
