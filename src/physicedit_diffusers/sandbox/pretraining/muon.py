"""The Muon optimiser in float32. torch's own works in bfloat16, which many CPUs multiply a hundred times slower."""

from collections import defaultdict

import torch

MOMENTUM, WEIGHT_DECAY = 0.95, 0.02
QUINTIC = (3.4445, -4.775, 2.0315)  # Keller Jordan's coefficients


class Muon(torch.optim.Optimizer):
    """Steps along each matrix's orthogonalised momentum, as far as AdamW would. A kernel counts as a matrix."""

    def __init__(self, weights: list[torch.nn.Parameter], rate: float) -> None:
        super().__init__(weights, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,), by_shape = self.param_groups, defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            directions = _orthogonalised(torch.stack([self._look_ahead(weight).flatten(1) for weight in weights]))
            length = 0.2 * group["lr"] * max(directions.shape[1:]) ** 0.5
            for weight, direction in zip(weights, directions, strict=True):
                weight.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(direction.reshape(weight.shape), alpha=length)

    def _look_ahead(self, weight: torch.Tensor) -> torch.Tensor:
        assert weight.grad is not None
        momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
        return weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)


def _orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps on each of (count, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    first, third, fifth = QUINTIC
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=third, alpha=fifth), matrices, beta=first)
    return matrices
