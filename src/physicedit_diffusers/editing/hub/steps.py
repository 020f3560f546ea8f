"""A step that a training run has saved, as the model that it has learnt so far."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ..defaults import RESOLUTIONS
from ..qwen.lora import LORA_NAME
from .checkpoint import Checkpoint, Weights, build_adapter, read_weights
from .contents import STEP_WEIGHTS_FILE, index_of_step, read_step_state

TRAINING_DTYPES = {"bf16": torch.bfloat16, "fp32": torch.float32}
VARIANT_KEYS = ("num_queries", "mixing", "reasoning")  # the settings of a run that its model remembers


def adapter_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """What a run's settings say of its adapter."""
    return {key: settings[key] for key in VARIANT_KEYS} | {"shares_features": settings["objective"] == "handover"}


def read_step(folder: Path, with_teacher: bool, read_start: Callable[[str], Checkpoint]) -> Checkpoint:
    """In the precision that the run computes in. `read_start` reads the model that a run has started from."""
    state, weights = read_step_state(folder), read_weights(folder / STEP_WEIGHTS_FILE)
    settings, index = state["identity"], index_of_step(state)
    dtype = TRAINING_DTYPES[settings["precision"]]

    def part(prefix: str) -> Weights:
        return {key.removeprefix(prefix): value.to(dtype) for key, value in weights.items() if key.startswith(prefix)}

    lora = {f"transformer.{key}".replace(f".{LORA_NAME}", ""): value for key, value in part("transformer.").items()}
    heads, depth = part("adapter."), 1 + max(int(key.split(".")[2]) for key in lora)
    if state["format_version"] == 1:  # it holds only the weights that the run changes
        lora = _untrained_last_block(lora, depth) | lora
        if "query_offset" not in heads:
            heads["query_offset"] = _untrained_queries(
                heads, settings["num_queries"], settings["start_from"], read_start
            ).to(dtype)
    config = {"width": heads["query_offset"].shape[1]} | adapter_settings(settings)
    return Checkpoint(
        adapter=build_adapter(config, heads, folder),
        lora=lora,
        depth=depth,
        base=index["base_model"],
        teacher=(part("teacher.") or None) if with_teacher else None,
        resolutions={name: index[name] for name in RESOLUTIONS if name in index},
    )


def _untrained_last_block(lora: Weights, depth: int) -> Weights:
    """Nothing reads the output of the layers that a run leaves alone there, so zeros serve."""
    first = {key: weight for key, weight in lora.items() if ".transformer_blocks.0." in key}
    return {key.replace(".0.", f".{depth - 1}.", 1): torch.zeros_like(weight) for key, weight in first.items()}


def _untrained_queries(
    heads: Weights, count: int, start: str | None, read_start: Callable[[str], Checkpoint]
) -> torch.Tensor:
    if not count:
        return torch.zeros(0, 0)
    if start and len(offset := read_start(start).adapter.query_offset):
        return offset.detach()
    return torch.zeros(count, len(heads["texture_head.2.bias"]))
