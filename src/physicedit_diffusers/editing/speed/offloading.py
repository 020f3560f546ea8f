"""Weights that live on the host and come to the GPU when they are needed.

They are never pinned and never copied back, so they can stay in mapped files, which cost no memory of their own.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from diffusers import QwenImageEditPlusPipeline
from torch import nn

from ..compat import own_tensors


@dataclass(frozen=True)
class Placement:
    """For a GPU that cannot hold everything. The encoder then comes for its turn, and so do the blocks not named."""

    staying_blocks: int = 0  # never leave
    streamed_blocks: int = 0  # come at each step
    streamed_layers: int = 0  # of the encoder; they come for each token


class Visit:
    """A context in which the own weights of `modules`, and with `recurse` their children's, are on `device`."""

    def __init__(self, modules: Iterable[nn.Module], device: torch.device, recurse: bool = True) -> None:
        self.modules = [part for module in modules for part in (module.modules() if recurse else [module])]
        self.device = device
        self.homes: list[tuple[dict[str, torch.Tensor | None], str, torch.Tensor]] = []

    def __enter__(self) -> None:
        try:
            for table in (table for module in self.modules for table in own_tensors(module)):
                for name, weight in table.items():
                    if weight is not None and weight.device.type != self.device.type:
                        self.homes.append((table, name, weight))
                        table[name] = _copied(weight, self.device)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        while self.homes:
            table, name, weight = self.homes.pop()
            table[name] = weight


class Conveyor:
    """Brings each of a row of modules to the GPU for its forward, while the one before it computes."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.lane = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.in_use: list[torch.Tensor | None] = []  # copies that the GPU may still be reading

    def carry(self, module: nn.Module) -> None:
        visit = vars(module)["streaming"] = Visit([module], self.device)
        module.register_forward_pre_hook(lambda *_: self._arrive(visit))
        module.register_forward_hook(lambda *_: self._leave(visit), always_call=True)

    def _arrive(self, visit: Visit) -> None:
        if self.lane is None:
            visit.__enter__()
        else:
            with torch.cuda.stream(self.lane):
                visit.__enter__()
            self.lane.synchronize()
        self.settle()

    def _leave(self, visit: Visit) -> None:
        if self.lane is not None:
            self.in_use = [table[name] for table, name, _ in visit.homes]
        visit.__exit__()

    def settle(self) -> None:
        """Wait for the GPU before a copy is dropped, or the next one could be written over it."""
        if self.in_use:
            torch.cuda.current_stream(self.device).synchronize()
            self.in_use = []


class Turn(Visit):
    """A model's visit for its part of an edit. `streamed` modules come only for their forward."""

    def __init__(self, model: nn.Module, streamed: Iterable[nn.Module], device: torch.device) -> None:
        self.conveyor = Conveyor(device)
        apart: set[nn.Module] = set()
        for module in streamed:
            self.conveyor.carry(module)
            apart.update(module.modules())
        super().__init__((part for part in model.modules() if part not in apart), device, recurse=False)

    def __exit__(self, *error: object) -> None:
        self.conveyor.settle()
        super().__exit__()


def place(pipeline: QwenImageEditPlusPipeline, placement: Placement, device: torch.device) -> None:
    """Spread a pipeline that is on the host. Afterwards it must not be moved, and its layers must stay the same."""
    transformer, encoder = pipeline.transformer, pipeline.text_encoder
    blocks, layers = transformer.transformer_blocks, encoder.model.language_model.layers
    outer = [part for name, part in transformer.named_children() if name not in ("transformer_blocks", "modulation")]
    for module in filter(
        None, (pipeline.vae, pipeline.transition_adapter, *outer, *blocks[: placement.staying_blocks])
    ):
        module.to(device)
    transformer.visit = Turn(transformer, blocks[len(blocks) - placement.streamed_blocks :], device)
    encoder.visit = Turn(encoder, layers[len(layers) - placement.streamed_layers :], device)


def _copied(weight: torch.Tensor, device: torch.device) -> torch.Tensor:
    copy = weight.to(device, non_blocking=device.type == "cuda")
    # Compiled code tells a parameter from a tensor, and would compile again.
    return nn.Parameter(copy, False) if type(weight) is nn.Parameter else copy
