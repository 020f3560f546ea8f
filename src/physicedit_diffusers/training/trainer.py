"""One optimiser step, on one process or many."""

import math
from contextlib import nullcontext
from importlib import import_module
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from .batches import Batcher, Sample, StepRows
from .config import TrainConfig
from .features import FrozenEncoders
from .losses import Losses
from .optimizer import build_optimizer


def start_accelerator(config: TrainConfig) -> tuple[Accelerator, TrainConfig]:
    """Also returns the config, with what it left to the device filled in."""
    has_gpu = torch.cuda.is_available()
    config = config.with_defaults(precision="bf16" if has_gpu else "fp32")
    accelerator = Accelerator(
        cpu=not torch.accelerator.is_available(),  # or several CPU processes would not find each other
        mixed_precision="bf16" if config.precision == "bf16" else "no",
        log_with=config.trackers or None,
        project_dir=config.output,
        kwargs_handlers=[DistributedDataParallelKwargs(gradient_as_bucket_view=True)],
    )
    if missing := set(config.trackers) - {"all", *map(str, accelerator.log_with)}:  # accelerate would not say
        raise ValueError(f"`trackers` names {', '.join(sorted(missing))}, which is not installed.")
    if accelerator.distributed_type in ("FSDP", "DEEPSPEED", "MEGATRON_LM") and not accelerator.is_fsdp2:
        raise ValueError("Training runs under DDP or FSDP version 2. training/accelerate/ has a config for each.")
    config = config.with_defaults(optimizer_bits=8 if has_gpu and not accelerator.is_fsdp2 else 32)
    if accelerator.is_fsdp2 and (config.quantize or config.optimizer_bits == 8):
        raise ValueError("FSDP shards neither a quantised base nor the 8-bit optimiser. Leave those out, or use DDP.")
    if config.quantize or config.optimizer_bits == 8:
        import_module("bitsandbytes")  # if it is missing, say so before the download
    return accelerator, config


class Trainer:
    def __init__(self, accelerator: Accelerator, model: Losses, encoders: FrozenEncoders, config: TrainConfig) -> None:
        self.accelerator, self.model, self.config = accelerator, model, config
        self.batcher = Batcher(encoders, config)
        optimizer = build_optimizer(self.parameters(), config)
        self.wrapped, self.optimizer = accelerator.prepare(model, optimizer)
        self.own_samples = config.samples_a_process
        self.global_batch = self.own_samples * accelerator.num_processes
        first = accelerator.process_index * self.own_samples
        self.share = slice(first, first + self.own_samples)

    def parameters(self) -> dict[str, Any]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def step(
        self, rows: StepRows, step: int, learning_rate: float, skipped: int = 0, progress: float = 0
    ) -> dict[str, float]:
        """Learn from this process's share of a global batch, and return the means over all of it.

        `skipped` counts the unusable rows of all processes. The rest make up the batch. `progress` is the share of the
        run's steps that are done.
        """
        batches = self.batcher.batches(rows, first_index=step * self.global_batch + self.share.start)
        passes = [(batch, self.accelerator.num_processes / (self.global_batch - skipped)) for batch in batches]
        # Under DDP every process must make a pass. Under FSDP each pass gathers weights, so all must make as many.
        if idle := (self._largest(len(batches)) if self.accelerator.is_fsdp2 else len(batches) or 1) - len(batches):
            passes += [(batches[0][:1] if batches else self.batcher.blank(), 0.0)] * idle

        totals: Any = 0
        for number, (batch, weight) in enumerate(passes, start=1):
            with self.accelerator.no_sync(self.wrapped) if number < len(passes) else nullcontext():
                sums = self._accumulate(batch, weight, progress)
            totals = totals + torch.stack(list(sums.values()))
        metrics = dict(zip(sums, self.accelerator.reduce(totals, "mean").tolist(), strict=True))
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        norm = self.accelerator.clip_grad_norm_(parameters, self.config.max_grad_norm or math.inf)
        metrics["gradient_norm"] = float(norm)
        if faulty := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise ValueError(
                f"Step {step + 1} gave NaN or infinity for `{faulty[0]}`, and was not taken. "
                "Nothing was saved. The likely causes are a high learning rate or damaged weights."
            )
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group["pace"]
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=False)  # DDP's buckets hold the gradients
        return metrics

    def _largest(self, value: int) -> int:
        """Over all processes."""
        return int(self.accelerator.gather(torch.tensor([value], device=self.accelerator.device)).max())

    def _accumulate(self, batch: list[Sample], weight: float, progress: float = 0) -> dict[str, torch.Tensor]:
        sums = {name: weight * values.sum() for name, values in self.wrapped(batch, progress).items()}
        self.accelerator.backward(sums["diffusion"] + self.model.transition_weight * sums.get("transition", 0))
        return {name: value.detach() for name, value in sums.items()}
