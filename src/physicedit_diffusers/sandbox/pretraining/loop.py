"""The optimisation loop that the three parts of the base share."""

from collections.abc import Callable

import torch
from tqdm import trange

from .muon import Muon

WARM_UP_STEPS = 50
DECAY_SHARE = 0.6
SMALLEST_MUON_SIDE = 16


def fit(model: torch.nn.Module, next_loss: Callable[[], torch.Tensor], steps: int, rate: float, title: str) -> None:
    """Minimise `next_loss`, with Muon for hidden matrices and AdamW for the rest."""
    hidden = [weight for name, weight in model.named_parameters() if _is_hidden_matrix(name, weight)]
    others = [weight for name, weight in model.named_parameters() if not _is_hidden_matrix(name, weight)]
    optimizers = (Muon(hidden, rate), torch.optim.AdamW(others, rate, betas=(0.9, 0.98), weight_decay=0, fused=True))
    model.train().requires_grad_()
    progress, average = trange(steps, desc=title, mininterval=5), 0.0
    for step in progress:
        loss = next_loss()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(
                1, (step + 1) / WARM_UP_STEPS, (1 - step / steps) / DECAY_SHARE
            )
            optimizer.step()
        model.zero_grad()
        average += (loss.item() - average) / min(step + 1, 50)
        progress.set_postfix(loss=f"{average:.5f}", refresh=False)
    model.eval().requires_grad_(False)


def _is_hidden_matrix(name: str, weight: torch.Tensor) -> bool:
    is_table = any(part in name for part in ("embed_tokens", "lm_head", "_mod.", "norm"))
    return not is_table and weight.ndim > 1 and min(weight.shape[:2]) >= SMALLEST_MUON_SIDE
