"""The settings of a run. The defaults are the paper's but for the objective; docs/training.md describes each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from ..editing.defaults import MAX_RESOLUTION, MIN_RESOLUTION
from ..editing.method.adapter import MIXINGS
from ..fitting.defaults import DEFAULT_BASE
from ..settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]

# These say how long a run goes on and how it uses its machines, so they may differ when it resumes.
FREE_TO_CHANGE = {
    *("output", "epochs", "max_steps", "batch_size", "accumulation"),
    *("gradient_checkpointing", "compile", "cache", "workers", "max_unusable", "working_resolution"),
    *("save_every", "keep_checkpoints", "trackers", "validation"),
}


class TeacherConfig(Settings):
    structure_encoder: str = "facebook/dinov2-with-registers-base"
    structure_size: PositiveInt = 224
    keyframes: PositiveInt = 6
    layers: PositiveInt = 2
    heads: PositiveInt = 8
    head_width: PositiveInt = 64
    structure_positions: PositiveInt = 4096
    texture_positions: PositiveInt = 10240


class ValidationConfig(Settings):
    every: NonNegativeInt = 1000
    rows: PositiveInt = 4
    steps: PositiveInt = 20
    feature_rows: NonNegativeInt = 16


class TrainConfig(Settings):
    dataset: str
    output: Path
    base: str = DEFAULT_BASE
    start_from: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    # The model
    rank: PositiveInt = 128
    num_queries: NonNegativeInt = 64
    reasoning: bool = True
    mixing: str = "linear"
    working_resolution: Annotated[int, Field(ge=MIN_RESOLUTION, le=MAX_RESOLUTION)] | None = None
    teacher: TeacherConfig = TeacherConfig()

    # The losses
    objective: Literal["handover", "paper", "released"] = "handover"
    teacher_share: Share = 0.3
    transition_weight: NonNegative = 1.0
    predicted_share: Share = 0.0
    timestep_shift: Annotated[float, Field(ge=-10, le=10)] = 0.8

    # The data
    split: str = "train"
    streaming: bool = False
    resolution: PositiveInt | None = None
    source_resolution: PositiveInt | None = None
    cache: Path | None = None
    workers: PositiveInt = 4
    max_unusable: Share = 0.02

    # The optimiser
    epochs: Positive = 1
    max_steps: PositiveInt | None = None
    batch_size: PositiveInt = 1
    accumulation: PositiveInt | None = None
    min_global_batch: PositiveInt | None = None
    learning_rate: Positive = 5e-5
    warmup_steps: NonNegativeInt = 0
    decay: Literal["none", "linear", "cosine"] = "none"
    weight_decay: NonNegative = 0.01
    max_grad_norm: Positive | None = None

    # Memory and speed. `None` follows the device.
    precision: Literal["bf16", "fp32"] | None = None
    optimizer_bits: Literal[8, 32] | None = None
    quantize: bool = False
    gradient_checkpointing: Share = 1.0
    compile: bool = False

    # Records
    save_every: PositiveInt = 500
    keep_checkpoints: PositiveInt = 2
    trackers: list[str] = Field(default=["tensorboard"])
    validation: ValidationConfig = ValidationConfig()

    @model_validator(mode="before")
    @classmethod
    def _imply_objective(cls, values: Any) -> Any:
        return {"objective": "paper"} | values if isinstance(values, dict) and values.get("predicted_share") else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mixing not in MIXINGS:
            raise ValueError(f"`mixing` must be one of {', '.join(MIXINGS)}, not {self.mixing!r}")
        if self.predicted_share and self.objective != "paper":
            raise ValueError(f"`predicted_share` is for the paper's objective, not for `{self.objective}`")
        if "teacher_share" in self.model_fields_set and self.objective != "handover":
            raise ValueError(f"`teacher_share` is for the objective `handover`, not for `{self.objective}`")
        return self

    @property
    def samples_a_process(self) -> int:
        """In one step."""
        return self.batch_size * (self.accumulation or 1)

    def with_defaults(self, **values: Any) -> Self:
        """A copy with `values` for the keys that were not given."""
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        return self.model_copy(update={key: value for key, value in values.items() if key not in given})

    def identity(self) -> dict[str, Any]:
        """The values that must stay the same for a run to resume."""
        values = self.model_dump(mode="json", exclude=FREE_TO_CHANGE)
        if self.min_global_batch is None:  # so that a recipe may gain it while its run goes on
            del values["min_global_batch"]
        return {f"teacher.{key}": value for key, value in values.pop("teacher").items()} | values
