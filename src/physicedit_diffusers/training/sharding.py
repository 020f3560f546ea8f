"""Whole tensors from and to the shards that FSDP keeps. Other tensors pass through."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch.distributed.fsdp import FSDPModule
from torch.distributed.tensor import DTensor, distribute_tensor


def gathered(tensors: Mapping[str, torch.Tensor], is_receiver: bool) -> dict[str, torch.Tensor]:
    """The whole tensors on the receiver's CPU, and nothing elsewhere. Every process must call this."""
    result = {}
    for name, tensor in tensors.items():
        whole = tensor.detach().full_tensor() if isinstance(tensor, DTensor) else tensor.detach()  # type: ignore[attr-defined]
        if is_receiver:
            result[name] = whole.cpu()
    return result


def placed_like(whole: torch.Tensor, parameter: torch.Tensor) -> torch.Tensor:
    """A copy on the parameter's device and, if it has the parameter's shape, sharded in the same way."""
    whole = whole.to(parameter.device, copy=True)
    if isinstance(parameter, DTensor) and whole.shape == parameter.shape:
        return distribute_tensor(whole, parameter.device_mesh, parameter.placements, src_data_rank=None)
    return whole


@contextmanager
def unsharded(model: torch.nn.Module) -> Iterator[None]:
    """Make the model's parts usable outside its own forward."""
    if not isinstance(model, FSDPModule):
        yield
        return
    model.unshard()
    try:
        yield
    finally:
        model.reshard()
