"""The one row schema, which conversion and construction write and training and evaluation read."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal

from datasets import Features, Image, List, Value, Video
from pydantic import BaseModel, Field

from ..editing.formats import refuse_newer

FORMAT_VERSION = 1
VALIDATION_ONE_IN = 100

Verdict = Literal["supported", "contradicted", "unknown", "unchecked"]
FrameNumbers = list[Annotated[int, Field(ge=-(2**31), lt=2**31)]]


class Principle(BaseModel, frozen=True):
    """A physical rule that a clip should obey (the paper's listing 2), and the critic's verdict on it (listing 3)."""

    id: str
    type: str = ""
    instruction: str = ""
    visual_cues: list[str] = []
    required_contacts: list[str] = []
    ordering: str = ""
    negations: list[str] = []
    priority: str = ""
    verdict: Verdict = "unchecked"
    evidence_frames: FrameNumbers = []
    matched_cues: list[str] = []
    comment: str = ""


def verification_score(principles: Iterable[Principle]) -> float | None:
    """Section 3.2's supported / total over the principles that were checked, or `None` if none was."""
    supported = [principle.verdict == "supported" for principle in principles if principle.verdict != "unchecked"]
    return sum(supported) / len(supported) if supported else None


class Annotation(BaseModel, frozen=True, extra="forbid"):
    """Everything in a row but its pixels."""

    id: str = Field(min_length=1)
    domain: str = Field(min_length=1)
    sub_domain: str
    transition: str
    instruction: str = Field(min_length=1)
    first_state_prompt: str = ""
    middle_transition_prompt: str = ""
    final_state_prompt: str = ""
    generation_prompt: str = ""
    principles: list[Principle] = []

    @property
    def verification_score(self) -> float | None:
        return verification_score(self.principles)


REASONING_COLUMNS = ("middle_transition_prompt", "final_state_prompt")  # what a model is trained to read

_TEXT = Value("string")
_FEATURE_OF_TYPE = {str: _TEXT, Verdict: _TEXT, list[str]: List(_TEXT), FrameNumbers: List(Value("int32"))}
_LABELS = dict.fromkeys(["id", "domain", "sub_domain", "transition", "instruction"], _TEXT)
_DESCRIPTIONS = {
    **dict.fromkeys(["first_state_prompt", "middle_transition_prompt", "final_state_prompt"], _TEXT),
    "generation_prompt": _TEXT,
    "principles": List({name: _FEATURE_OF_TYPE[field.annotation] for name, field in Principle.model_fields.items()}),
    "verification_score": Value("float64"),
}
FEATURES = Features(
    _LABELS | {"source_image": Image(), "keyframes": List(Image()), "target_image": Image()} | _DESCRIPTIONS
)
# Decoding a Video column needs torchcodec; as bytes, it opens with any library.
VIDEO_FEATURES = Features(_LABELS | {"video": Video(decode=False)} | _DESCRIPTIONS)


def id_hash(row_id: str) -> int:
    return int.from_bytes(hashlib.sha256(row_id.encode()).digest()[:8])


def split_of(row_id: str) -> str:
    """A row's split depends on its id alone, so it stays put as a dataset grows."""
    return "validation" if id_hash(row_id) % VALIDATION_ONE_IN == 0 else "train"


def check_version(version: object, dataset: object) -> None:
    """Refuse a dataset whose card states a newer format. `datasets` reports 0.0.0 for a card that states none."""
    refuse_newer(dataset, int(str(version).partition(".")[0]), FORMAT_VERSION)
