"""Using a model's parts directly while it is offloaded."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from diffusers import ModelMixin
from torch import nn
from transformers import PreTrainedModel

from ..compat import accelerate_hook, group_offloading_hook
from .widening import Widening, lacks_bfloat16


def turn_of(model: ModelMixin | PreTrainedModel) -> AbstractContextManager[object]:
    """Holds the weights that `speed/offloading.py` brings to the GPU for this model's turn, or suits it to a CPU."""
    if hasattr(model, "visit"):
        return model.visit
    is_slow = model.device.type == "cpu" and model.dtype == torch.bfloat16 and lacks_bfloat16()
    return Widening() if is_slow and not (accelerate_hook(model) or is_offloaded_in_parts(model)) else nullcontext()


@contextmanager
def onloaded(model: ModelMixin | PreTrainedModel) -> Iterator[torch.device]:
    """Run what offloading puts around `model.forward`, and yield the device where the model computes."""
    group_hook = group_offloading_hook(model)
    hook = group_hook or accelerate_hook(model)
    if hook is None:
        with turn_of(model):
            yield model.device
        return
    hook.pre_forward(model)
    try:
        yield torch.device(hook.config.onload_device if group_hook else _hooked_device(model))
    finally:
        hook.post_forward(model, None)


def is_offloaded_in_parts(model: nn.Module) -> bool:
    """Whether this model's layers move as they run."""
    moves = (group_offloading_hook(part) or hasattr(part, "streaming") for part in model.modules())
    return any(moves) or any(parameter.is_meta for parameter in model.parameters())


def _hooked_device(model: ModelMixin | PreTrainedModel) -> torch.device | int | str:
    devices = (getattr(accelerate_hook(part), "execution_device", None) for part in model.modules())
    return next((device for device in devices if device is not None), model.device)
