"""What the model is asked for, and what it reports. Both pickle, since ZeroGPU edits in another process."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from pydantic import Field

from ..editing.defaults import GUIDANCE, STEPS
from ..settings import Settings
from .pictures import Picture

MAX_INSTRUCTION = 1000  # characters
MAX_REASONING = 6000
MAX_STEPS = 60
MAX_GUIDANCE = 10
MAX_SEED = 2**53 - 1  # what a browser's numbers hold


class Options(Settings):
    """All that a visitor chooses for one edit, beside its pictures."""

    instruction: str = Field("", max_length=MAX_INSTRUCTION)
    reasoning: str = Field("", max_length=MAX_REASONING)  # empty: the model writes it
    seed: int = Field(0, ge=0, le=MAX_SEED)
    steps: int = Field(STEPS, ge=1, le=MAX_STEPS)
    guidance: float = Field(GUIDANCE, ge=1, le=MAX_GUIDANCE)
    keep_detail: bool = True
    embed_prompt: bool = True
    fast: bool = False
    lightning: bool = False
    plain: bool = False  # the base model alone


@dataclass(frozen=True)
class Job:
    photo: Picture
    options: Options
    mask: Picture | None = None
    reference: Picture | None = None

    @property
    def photos(self) -> list[Path]:
        """In the pipeline's order, in which the last is edited."""
        return [picture.file for picture in (self.reference, self.photo) if picture]

    @property
    def pictures(self) -> list[Picture]:
        return [picture for picture in (self.photo, self.mask, self.reference) if picture]


@dataclass
class Update:
    """Where an edit stands. The last one has `result` or `error`."""

    status: str = "Reading the photo"
    progress: float = 0
    reasoning: str = ""
    is_reasoning: bool = False  # the text is not whole yet
    sketch: str | None = None  # the picture as it forms, as a data URL
    result: Image.Image | None = None
    form: str | None = None  # of the model that made the result
    error: str | None = None
