"""Which model the interface serves."""

from typing import TYPE_CHECKING

from ..fitting.defaults import RELEASED_CHECKPOINT
from ..settings import Settings

if TYPE_CHECKING:
    from ..editing.pipeline import PhysicEditPipeline

MODEL_FILE = "model.yaml"  # where a Space keeps it


class Model(Settings):
    base: str | None = None
    checkpoint: str = RELEASED_CHECKPOINT
    weight_name: str | None = None
    sandbox: bool = False
    speed: str | None = None
    device: str | None = None

    def pipeline(self) -> "PhysicEditPipeline":
        # Late, so that assembling a Space does not wait for torch.
        from ..fitting.footprint import Work
        from ..fitting.loading import load_pipeline
        from ..sandbox.model import load_sandbox

        if not self.sandbox:
            work = Work(self.speed, photos=2)  # a visitor may add a reference
            return load_pipeline(self.base, self.checkpoint, work, self.device, weight_name=self.weight_name)
        pipeline = load_sandbox()
        if self.speed:
            pipeline.optimize(self.speed)
        return pipeline
