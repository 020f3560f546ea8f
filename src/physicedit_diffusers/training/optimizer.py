"""AdamW and its learning rate."""

from collections import defaultdict
from typing import Any

import torch
from transformers import get_scheduler

from .config import TrainConfig

SCHEDULES = {"none": "constant_with_warmup", "linear": "linear", "cosine": "cosine"}
# Under `handover`, the queries and the heads learn faster than the rest: they must catch up with the teacher.
HANDOVER_PACES = {"adapter.query_offset": 30, "adapter.": 3}


def build_optimizer(parameters: dict[str, torch.Tensor], config: TrainConfig) -> Any:
    """Weights and gradients are float32 either way, since bfloat16 would round most updates at 5e-5 away."""
    paces, by_pace = HANDOVER_PACES if config.objective == "handover" else {}, defaultdict(list)
    for name, parameter in parameters.items():
        by_pace[next((pace for start, pace in paces.items() if name.startswith(start)), 1)].append(parameter)
    groups = [{"params": group, "pace": pace} for pace, group in by_pace.items()]
    if config.optimizer_bits == 32:
        return torch.optim.AdamW(groups, config.learning_rate, weight_decay=config.weight_decay, fused=True)
    from .quantization import QueuedAdamW8bit

    return QueuedAdamW8bit(groups, config.learning_rate, weight_decay=config.weight_decay)


def learning_rate(config: TrainConfig, step: int, total_steps: int) -> float:
    """For the step with this index. It has no state to save."""
    idle = torch.optim.SGD([torch.empty(0)])  # transformers gives a schedule only for an optimiser
    warmup = config.warmup_steps
    (factor,) = get_scheduler(SCHEDULES[config.decay], idle, warmup, max(total_steps, warmup + 1)).lr_lambdas
    return config.learning_rate * factor(step + 1 if step < warmup else step)  # so that the first step is not wasted
