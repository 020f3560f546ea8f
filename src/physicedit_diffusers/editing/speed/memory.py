"""Keys and values of image tokens, which let later steps leave those tokens out."""

import torch

LARGEST_INTEGER = 126  # rounding in bfloat16 can add one


class Memory:
    """One guidance branch's, by block. They are stored in 8 bits, with a scale for each token's head."""

    def __init__(self) -> None:
        self._blocks: dict[int, list[tuple[torch.Tensor, torch.Tensor]]] = {}

    def store(self, block: int, *parts: torch.Tensor) -> None:
        """Each part is (batch, image tokens, heads, head width)."""
        self._blocks[block] = [_in_8_bits(part) for part in parts]

    def keep(self, tokens: torch.Tensor) -> None:
        """Narrow it to the image tokens with these indices."""
        for block, parts in self._blocks.items():
            self._blocks[block] = [(integers[:, tokens], scales[:, tokens]) for integers, scales in parts]

    def extend(self, block: int, *parts: torch.Tensor) -> list[torch.Tensor]:
        """Each part, followed by what was stored of its kind."""
        pairs = zip(parts, self._blocks[block], strict=True)
        return [torch.cat([part, integers * scales], dim=1) for part, (integers, scales) in pairs]


def _in_8_bits(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    largest = torch.linalg.vector_norm(values, torch.inf, dim=-1, keepdim=True)
    scales = (largest / LARGEST_INTEGER).clamp_min(torch.finfo(values.dtype).tiny)
    return (values / scales).round_().to(torch.int8), scales
