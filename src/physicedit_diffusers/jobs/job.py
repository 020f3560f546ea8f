"""What one edit of a file asks for. A command's options and a list's columns both have these names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from ..editing.defaults import GUIDANCE, MAX_REASONING_TOKENS, MAX_RESOLUTION, MIN_RESOLUTION, PRESETS, STEPS
from ..fitting.defaults import LIGHTNING_STEPS, MAX_VARIANTS, RELEASED_CHECKPOINT
from ..settings import Settings
from .results import RESULT_FORMATS

MAX_SEED = 2**63 - 1


@dataclass(frozen=True)
class Model:
    """All that is fixed once a pipeline is loaded."""

    base: str | None
    checkpoint: str
    weight_name: str | None
    speed: str | None
    loras: tuple[str, ...]
    lightning: bool


class Job(Settings):
    image: Path
    instruction: str = ""
    output: Path | None = None  # None leaves the name to `naming`
    reference: tuple[Path, ...] = ()
    mask: Path | None = None
    seed: int = Field(0, ge=0, le=MAX_SEED)
    variants: int = Field(1, ge=1, le=MAX_VARIANTS)
    reasoning: str | bool = True
    compare: bool = False
    change_map: bool = False
    embed_prompt: bool = True
    output_format: str | None = None  # of a result without `output`; None is PNG

    steps: int | None = Field(None, ge=1, le=1000)
    guidance: float | None = Field(None, ge=1, allow_inf_nan=False)
    negative_prompt: str = ""
    height: int | None = Field(None, ge=1)
    width: int | None = Field(None, ge=1)
    working_resolution: int | None = Field(None, ge=MIN_RESOLUTION, le=MAX_RESOLUTION)
    max_reasoning_tokens: int = Field(MAX_REASONING_TOKENS, ge=1)
    keep_detail: bool = True
    padding_mask_crop: int | None = Field(None, ge=0)

    base: str | None = None
    checkpoint: str = RELEASED_CHECKPOINT
    weight_name: str | None = None
    speed: str | None = None
    lora: tuple[str, ...] = ()
    lightning: bool = False

    @field_validator("speed")
    @classmethod
    def _is_a_preset(cls, speed: str | None) -> str | None:
        if speed not in (None, *PRESETS):
            raise ValueError(f"must be one of {', '.join(PRESETS)}")
        return speed

    @field_validator("output_format")
    @classmethod
    def _normalize_format(cls, name: str | None) -> str | None:
        if name is not None and f".{(name := name.lower().removeprefix('.'))}" not in RESULT_FORMATS:
            raise ValueError(f"must be one of {', '.join(suffix[1:] for suffix in RESULT_FORMATS)}")
        return name

    @model_validator(mode="after")
    def _has_room_for_its_seeds(self) -> Self:
        if self.seeds[-1] > MAX_SEED:
            raise ValueError(f"the last variant's seed would be past {MAX_SEED}")
        return self

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.variants)

    @property
    def suffix(self) -> str:
        return f".{self.output_format or 'png'}"

    @property
    def photos(self) -> tuple[Path, ...]:
        """As the pipeline takes them: the one that is edited comes last."""
        return (*self.reference, self.image)

    @property
    def model(self) -> Model:
        return Model(self.base, self.checkpoint, self.weight_name, self.speed, self.lora, self.lightning)

    @property
    def options(self) -> dict[str, Any]:
        """For a call of the pipeline. Fingerprints hash these, so a new option is listed only where it is set."""
        return {
            "num_inference_steps": self.steps or (LIGHTNING_STEPS if self.lightning else STEPS),
            "true_cfg_scale": self.guidance or (1.0 if self.lightning else GUIDANCE),
            "negative_prompt": self.negative_prompt,
            "height": self.height,
            "width": self.width,
            "max_reasoning_tokens": self.max_reasoning_tokens,
            "keep_detail": self.keep_detail,
            "padding_mask_crop": self.padding_mask_crop if self.mask else None,
        } | ({"working_resolution": self.working_resolution} if self.working_resolution else {})
