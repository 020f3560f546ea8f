"""Whether a run fits its device, from the sizes of the base's files and before they are downloaded, and its disk."""

from ..fitting.machine import GB, Machine, disk_lack
from .config import TrainConfig

REMEDIES = "Set `quantize: true` and a lower `rank`, as training/24gb.yaml does, or shard over more GPUs with FSDP."


def bytes_needed(config: TrainConfig, sizes: dict[str, int], shards: int) -> float:
    """For one sample of 480×832. The proportions are Qwen's, from `benchmarks/training.py --count`."""
    transformer, encoder = sizes["transformer"], sizes["text_encoder"]
    frozen = 0.26 * transformer + 0.29 * encoder if config.quantize else transformer / shards + 0.93 * encoder
    activations = transformer * (0.8 - 0.755 * config.gradient_checkpointing)
    trained = config.rank * transformer / 5540 + (encoder / 63 if config.num_queries else 0)
    with_optimizer = trained * (10 if config.optimizer_bits == 8 else 16) / shards
    return (frozen + sizes["vae"] + activations) * (2 if config.precision == "fp32" else 1) + with_optimizer


def check_memory(config: TrainConfig, sizes: dict[str, int], shards: int, machine: Machine) -> None:
    needed, at_hand = bytes_needed(config, sizes, shards), machine.gpu_memory or machine.ram
    if needed > at_hand:
        small = {"quantize": True, "rank": 8, "precision": "bf16", "optimizer_bits": 8, "gradient_checkpointing": 1}
        least = bytes_needed(config.model_copy(update=small), sizes, shards=1)
        raise ValueError(
            f"This run needs about {needed / GB:.0f} GB on {machine.device}, which has {at_hand / GB:.0f} GB. "
            f"A GPU with {least / GB:.0f} GB would do for the smallest recipe. {REMEDIES}"
        )


def check_disk(config: TrainConfig, weights: int) -> None:
    """Before the first step, since the first checkpoint can be hours away."""
    if lack := disk_lack({config.output / "checkpoints": weights * (6 if config.optimizer_bits == 8 else 12)}):
        raise ValueError(f"A checkpoint needs {lack}. Free some, or choose an output folder on another disk.")
