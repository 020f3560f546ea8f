"""The settings of `physicedit data build`. docs/construction.md explains each."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from ...llm import ChatSettings
from ...settings import Settings
from .camera import MAX_MOTION, MAX_MOTION_DEFORMING
from .events import MIN_AREA, MIN_PAUSE

Folder = Annotated[Path, AfterValidator(Path.expanduser)]


class TransitionSettings(Settings):
    """A new transition, or changes to one of the paper's."""

    domain: str = ""
    sub_domain: str = ""
    subjects: tuple[str, ...] = ()
    constraints: str = ""
    deforms: bool = False


class VideoSettings(Settings):
    model: str = "Wan-AI/Wan2.2-T2V-A14B-Diffusers"
    height: int = Field(default=480, gt=0, multiple_of=16)
    width: int = Field(default=832, gt=0, multiple_of=16)
    num_frames: int = Field(default=49, ge=5)
    num_inference_steps: int = Field(default=40, ge=1)
    guidance_scale: float = 4.0
    guidance_scale_2: float = 3.0
    flow_shift: float = Field(default=3.0, gt=0)
    # Wan's stock negative prompt penalises still pictures, and we want a still camera.
    negative_prompt: str = "camera movement, panning, zooming, shaking, scene cut, subtitles, watermark, blur, cartoon"
    fps: int = Field(default=16, ge=1)
    offload: bool = True

    @field_validator("num_frames")
    @classmethod
    def _fits_the_vae(cls, count: int) -> int:
        if count % 4 != 1:
            raise ValueError("must be one more than a multiple of 4, such as 49")
        return count


class EventSettings(Settings):
    find: bool = True
    min_pause: float = Field(default=MIN_PAUSE, gt=0)
    min_area: float = Field(default=MIN_AREA, gt=0, le=1)


class CameraSettings(Settings):
    max_motion: float = Field(default=MAX_MOTION, ge=0)
    max_motion_deforming: float = Field(default=MAX_MOTION_DEFORMING, ge=0)
    vipe: Folder | None = None


class BuildConfig(Settings):
    output: Folder
    footage: Folder | None = None
    overrides: Folder | None = None

    transitions: dict[str, TransitionSettings] = Field(default_factory=dict)
    only: tuple[str, ...] = ()
    clips_per_transition: int = Field(default=10, ge=1, le=100_000)
    seed: int = 0

    prompts: ChatSettings | None = None
    videos: VideoSettings = VideoSettings()
    events: EventSettings = EventSettings()
    camera: CameraSettings = CameraSettings()
    principles: ChatSettings
    max_principles: int = Field(default=3, ge=1)
    verification: ChatSettings
    min_score: float = Field(default=0.5, ge=0, le=1)
    annotation: ChatSettings
    earlier_models: tuple[str, ...] = ()

    title: str = "Physical state transitions"
    license: str | None = None
    credit: str = ""
    max_side: int | None = Field(default=None, ge=16)

    @classmethod
    def load(cls, path: Path | None, **replacements: Any) -> Self:
        """Unless it names another, the overrides file of `NAME.yaml` is `NAME.overrides.yaml`."""
        config = super().load(path, **replacements)
        if config.overrides and not config.overrides.is_file():
            raise ValueError(f"The overrides file {config.overrides} does not exist. It may be empty.")
        if path and not config.overrides:
            return config.model_copy(update={"overrides": path.with_suffix(".overrides.yaml")})
        return config

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.footage is None) == (self.prompts is None):
            raise ValueError("give either `footage`, a folder of your clips, or `prompts`, a model that invents clips")
        if self.footage and (unused := self.model_fields_set & {"only", "clips_per_transition", "seed", "videos"}):
            raise ValueError(f"`{min(unused)}` applies to generated clips, not to `footage`")
        return self
