"""The names of a model's files. Like `sources`, this needs no torch."""

from glob import escape
from pathlib import Path
from typing import Any

from ..formats import refuse_newer
from .sources import INDEX_FILE, Source, read_json

BASE_COMPONENTS = ("scheduler", "vae", "text_encoder", "tokenizer", "processor", "transformer")
ADAPTER_FOLDER = "transition_adapter"
LORA_FILE = "pytorch_lora_weights.safetensors"
PEFT_WEIGHTS_FILE, PEFT_CONFIG_FILE = "adapter_model.safetensors", "adapter_config.json"
TEACHER_FILE = "teacher/teacher.safetensors"
COMPACT_FOLDERS = {"transformer": "transformer_int8", "text_encoder": "text_encoder_int8"}
# What a repo gives as a checkpoint, to put on a base.
REPOSITORY_FILES = (
    INDEX_FILE,
    LORA_FILE,
    *(f"{f}/*" for f in (ADAPTER_FOLDER, "scheduler", *COMPACT_FOLDERS.values())),
)
# What a training run's step gives. Its third file, the optimiser's, serves only to resume.
STEP_STATE_FILE, STEP_WEIGHTS_FILE = "state.json", "weights.safetensors"
STEP_FORMAT = 2


def is_repository(source: Source) -> bool:
    return f"{ADAPTER_FOLDER}/config.json" in source.sizes


def is_compact(source: Source) -> bool:
    return f"{COMPACT_FOLDERS['transformer']}/config.json" in source.sizes


def is_step(source: Source) -> bool:
    return STEP_STATE_FILE in source.sizes and STEP_WEIGHTS_FILE in source.sizes


def checkpoint_files(source: Source, weight_name: str | None = None) -> list[str]:
    """Patterns for the files that editing needs of a checkpoint, whichever form it has."""
    _refuse_near_miss(source)
    if source.is_file:
        return ["*"]
    if weight_name is None and INDEX_FILE in source.sizes:
        return list(REPOSITORY_FILES)
    return [STEP_STATE_FILE, STEP_WEIGHTS_FILE] if is_step(source) else [escape(choose_weights(source, weight_name))]


def read_index(source: Source) -> dict[str, Any]:
    """What a checkpoint says of itself, such as its `base_model`. The authors' file says nothing."""
    _refuse_near_miss(source)
    if is_step(source):
        return index_of_step(read_step_state(source.fetch([STEP_STATE_FILE])))
    return source.read_json(INDEX_FILE)


def read_step_state(folder: Path) -> dict[str, Any]:
    state = read_json(folder / STEP_STATE_FILE)
    if "format_version" not in state:
        raise ValueError(f"{folder} is no step of `physicedit train`.")
    refuse_newer(folder, state["format_version"], STEP_FORMAT)
    return state


def index_of_step(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has only the base, as the run was given it."""
    return state.get("model") or {"base_model": state["identity"]["base"]}


def choose_weights(source: Source, weight_name: str | None) -> str:
    """The one safetensors file that is meant."""
    candidates = sorted(name for name in source.sizes if name.endswith(".safetensors"))
    if weight_name in candidates or (weight_name is None and len(candidates) == 1):
        return weight_name or candidates[0]
    if not candidates:
        raise FileNotFoundError(f"{source.name} holds neither a {INDEX_FILE} nor a .safetensors file.")
    raise ValueError(f"Choose `weight_name` from the .safetensors files of {source.name}: {', '.join(candidates)}")


def read_peft_config(source: Source, weight_file: str) -> dict[str, Any]:
    """The config that peft saves beside `weight_file`, which holds the LoRA's scale. Empty if there is none."""
    if Path(weight_file).name != PEFT_WEIGHTS_FILE:
        return {}
    if source.is_file:
        path = Path(source.name).with_name(PEFT_CONFIG_FILE)
        return read_json(path) if path.exists() else {}
    return source.read_json(Path(weight_file).with_name(PEFT_CONFIG_FILE).as_posix())


def _refuse_near_miss(source: Source) -> None:
    """A step's file, or a folder above the steps, where a step was meant."""
    path = Path(source.name)
    if source.is_file and path.name == STEP_WEIGHTS_FILE and path.with_name(STEP_STATE_FILE).exists():
        raise ValueError(f"{path} is only part of a training step. Give its folder, {path.parent}.")
    steps = sorted(path / name for name in source.sizes if Path(name).match(f"step-*/{STEP_STATE_FILE}"))
    if steps and INDEX_FILE not in source.sizes:
        model = f"{path / 'model'}, or " if f"model/{INDEX_FILE}" in source.sizes else ""
        raise ValueError(f"{path} holds a run. Give {model}one of its steps, such as {steps[-1].parent}.")
