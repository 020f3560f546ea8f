"""Physical principles and the verdicts on them, as a chat model gives them for a clip or for an edit."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

VERDICTS = """\
- supported: you can point to frames where it visibly holds.
- contradicted: you can point to frames that cannot be squared with it.
- unknown: the frames do not settle it.

Give exactly one check for each principle, under that principle's id."""


class ProposedPrinciple(BaseModel):
    id: Text = Field(description="A short snake_case name, unique in this list.")
    type: str = Field(default="other", description="The branch of physics, such as phase_change, kinematics or growth.")
    instruction: Text = Field(description="What must hold, and how that looks.")
    visual_cues: list[str] = Field(default=[], description="Signs that it holds.")
    required_contacts: list[str] = Field(default=[], description="Things that must touch.")
    ordering: str = Field(default="", description="The order of events.")
    negations: list[str] = Field(default=[], description="Sights that would refute it.")
    priority: str = Field(default="high", description="high, medium or low.")


class RuleCheck(BaseModel):
    id: str
    comment: str = Field(default="", description="One sentence on what you see.")
    evidence_frames: list[int] = Field(default=[], description="The numbers of the frames that show it.")
    matched_cues: list[str] = Field(default=[], description="Those of the principle's visual cues that can be seen.")
    result: Literal["supported", "contradicted", "unknown"]


def refuse_repeated_ids(principles: list[ProposedPrinciple]) -> None:
    if len({principle.id for principle in principles}) < len(principles):
        raise ValueError("two principles share an id")


def refuse_other_ids(checks: list[RuleCheck], ids: Iterable[str]) -> None:
    if sorted(check.id for check in checks) != (wanted := sorted(ids)):
        raise ValueError(f"`rule_checks` must hold each of these ids once: {', '.join(wanted)}")
