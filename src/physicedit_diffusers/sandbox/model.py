"""The trained model that comes with the package."""

from pathlib import Path

import torch

from ..editing.pipeline import PhysicEditPipeline
from .pen import SIDE

NOTICE = "The sandbox model knows only simulated scenes. It cannot edit photos."
# The first sandbox's model stays in `weights` itself, since checkpoints that were trained on it name that place.
WEIGHTS = Path(__file__).parent / "weights" / "room"


def load_sandbox(folder: Path = WEIGHTS, dtype: torch.dtype = torch.float32) -> PhysicEditPipeline:
    """Load the shipped model, or a retrained one, on the CPU."""
    pipe = PhysicEditPipeline.from_pretrained(folder / "base", dtype=dtype)
    if (side := pipe.config.working_resolution) != SIDE:
        raise ValueError(f"{folder} knows scenes of {side} pixels, and the sandbox's have {SIDE}. Train it again.")
    pipe.load_physicedit(folder / "checkpoint")
    return pipe
