"""The few-step Lightning LoRA, as something that each edit turns on for itself."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..editing.pipeline import PhysicEditPipeline
from ..editing.qwen.lora import LORA_NAME
from ..fitting.defaults import LIGHTNING_STEPS
from ..fitting.lora_names import find_loras
from ..fitting.loras import use_lightning_schedule

NAME = "lightning"
SETTINGS = {"steps": LIGHTNING_STEPS, "guidance": 1, "fast": False}


def load_lightning(pipeline: PhysicEditPipeline) -> None:
    (lora,) = find_loras((), lightning=True)
    pipeline.load_lora_weights(lora.fetch(), NAME)
    pipeline.set_adapters([LORA_NAME])


def has_lightning(pipeline: PhysicEditPipeline) -> bool:
    return NAME in getattr(pipeline.transformer, "peft_config", ())


@contextmanager
def with_lightning(pipeline: PhysicEditPipeline, alone: bool) -> Iterator[None]:
    """`alone` leaves PhysicEdit's own LoRA out."""
    own = pipeline.scheduler
    use_lightning_schedule(pipeline)
    pipeline.set_adapters([LORA_NAME, NAME], [0.0 if alone else 1.0, 1.0])
    try:
        yield
    finally:
        pipeline.set_adapters([LORA_NAME])
        pipeline.scheduler = own
