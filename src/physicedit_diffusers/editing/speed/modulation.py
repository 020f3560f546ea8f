"""Every block's modulation layers: a third of the weights, whose output depends on the timestep alone."""

import torch
from diffusers import QwenImageTransformer2DModel
from torch import nn
from torch.nn import functional

from ..compat import LayerList
from .offloading import Visit
from .products import in_float32, linear_of

BASIS_TIMES = 2001  # from 0 to 1: a dozen for each turn of the fastest wave in the time embedding
BASIS_TOLERANCE = 2**-9  # bfloat16's rounding
RANK_MULTIPLE = 16


class Modulation(LayerList):
    """The text's and the image's layer, block after block. Each runs once an edit, so offloading skips them.

    With a `basis`, the layers take an embedding's few coordinates in it instead of the embedding.
    """

    def __init__(self, layers: list[nn.Module], basis: nn.Linear | None = None) -> None:
        super().__init__(layers)
        self.basis = basis

    def forward(self, time: torch.Tensor) -> torch.Tensor:
        """From (steps, width) embeddings to a (steps, blocks, 2, 6, width) table."""
        inputs = functional.silu(time) if self.basis is None else self.basis(functional.silu(time))
        rows = []
        for layer in self.layers:
            with Visit([layer], time.device):
                rows.append(layer(inputs))
        return torch.stack(rows, dim=1).view(len(time), -1, 2, 6, time.shape[1])


def time_basis(transformer: QwenImageTransformer2DModel, device: torch.device) -> torch.Tensor:
    """The fewest orthonormal (rank, width) rows that hold the modulation's input at every timestep."""
    inputs = modulation_inputs(transformer, torch.linspace(0, 1, BASIS_TIMES), device).cpu().double()
    inputs = functional.normalize(inputs, dim=1)
    coordinates, lengths, directions = torch.linalg.svd(inputs, full_matrices=False)
    worst_loss = (coordinates * lengths).square().flip(1).cumsum(1).flip(1).amax(0).sqrt()  # without rows from here on
    rank = max(1, int((worst_loss > BASIS_TOLERANCE).sum()))
    return directions[: -(-rank // RANK_MULTIPLE) * RANK_MULTIPLE].float().contiguous().to(device)


def modulation_inputs(
    transformer: QwenImageTransformer2DModel, times: torch.Tensor, device: torch.device
) -> torch.Tensor:
    """What the modulation layers are given at these noise levels, as (times, width) in float32."""
    embedding = transformer.time_text_embed
    x = embedding.time_proj(times.to(device))
    for layer in (embedding.timestep_embedder.linear_1, embedding.timestep_embedder.linear_2):
        x = functional.silu(functional.linear(x, *in_float32(layer, device)))
    return x


def in_basis(layer: nn.Module, basis: torch.Tensor, dtype: torch.dtype) -> nn.Linear:
    weight, bias = in_float32(layer, basis.device)
    return linear_of((weight @ basis.T).to(dtype), None if bias is None else bias.to(dtype))
