"""What PhysicEdit adds to its base, whichever file or folder it came from."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from diffusers import QwenImageTransformer2DModel, SchedulerMixin
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from ..method.adapter import TransitionQueryAdapter
from ..qwen.lora import check_lora

Weights = dict[str, torch.Tensor]
Shapes = dict[str, tuple[int, ...]]


@dataclass
class Checkpoint:
    adapter: TransitionQueryAdapter
    lora: Weights  # of scale 1, with diffusers' keys: `transformer.<layer>.lora_A.weight`
    depth: int  # blocks in the base's transformer
    base: str | None = None
    teacher: Weights | None = None  # only training needs it
    scheduler: SchedulerMixin | None = None  # this and the next, if it was saved from a pipeline
    resolutions: dict[str, int] = field(default_factory=dict)
    compact: Path | None = None  # the folder of a compact model, which has no LoRA but a transformer and an encoder

    def check_fits(self, transformer: QwenImageTransformer2DModel) -> None:
        """Raise if this was made for another base."""
        made_for = f"The checkpoint was made for {self.base or 'another base'}"
        width, depth = transformer.config.joint_attention_dim, transformer.config.num_layers
        if self.adapter.config.num_queries and self.adapter.config.width != width:
            raise ValueError(f"{made_for}: its heads are {self.adapter.config.width} wide, and this base is {width}.")
        if self.depth != depth:
            raise ValueError(
                f"{made_for}: it covers {self.depth} blocks, and this base has {depth}. "
                f"They differ from `transformer_blocks.{min(depth, self.depth)}` on."
            )
        if self.lora:
            try:
                check_lora(self.lora, transformer)
            except ValueError as error:
                raise ValueError(f"{error} Check that the checkpoint was made for this base.") from error


def read_weights(path: Path) -> Weights:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ValueError(f"{path} is cut short, damaged or no safetensors file ({error}). Fetch it again.") from error


def read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "pt") as file:
        return file.metadata() or {}


def write_weights(weights: Weights, path: Path, **metadata: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with explained_write(path.parent):
        save_file({key: value.contiguous().cpu() for key, value in weights.items()}, path, {"format": "pt"} | metadata)


@contextmanager
def explained_write(folder: Path) -> Iterator[None]:
    """safetensors reports a full disk with an error of its own, which is no `OSError`."""
    try:
        yield
    except SafetensorError as error:
        raise OSError(f"{folder} cannot be written to: {error}") from error


def check_shapes(weights: Mapping[str, torch.Tensor], expected: Shapes, origin: Path) -> None:
    """Raise, naming the first few keys that are missing, unexpected or of another shape."""
    faults = [f"`{key}` is missing" for key in expected if key not in weights]
    for key, weight in weights.items():
        if key not in expected:
            faults.append(f"`{key}` is unexpected")
        elif weight.shape != expected[key]:
            faults.append(f"`{key}` has shape {tuple(weight.shape)} instead of {expected[key]}")
    if faults:
        more = f", and {len(faults) - 4} more" if len(faults) > 4 else ""
        raise ValueError(f"{origin} is not a whole PhysicEdit checkpoint: {'; '.join(faults[:4])}{more}.")


def build_adapter(config: dict[str, Any], weights: Weights, origin: Path) -> TransitionQueryAdapter:
    with torch.device("meta"):
        adapter = TransitionQueryAdapter.from_config(config)
    check_shapes(weights, {key: tuple(value.shape) for key, value in adapter.state_dict().items()}, origin)
    adapter.load_state_dict(weights, assign=True)
    return adapter.eval()
