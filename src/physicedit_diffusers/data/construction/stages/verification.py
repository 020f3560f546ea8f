"""A verdict on each principle from the keyframes (listing 3), and section 3.2's rule for keeping a clip."""

import json
from typing import Any

from pydantic import BaseModel

from ....llm import Part
from ....principles import VERDICTS, RuleCheck, refuse_other_ids
from ...schema import verification_score
from ...video import FRAME_POSITIONS
from ..clips import Clip
from .chat import ChatStage
from .keyframes import numbered_frames

REQUEST = f"""\
These frames come from one video, in time order. Judge each principle below by what they show and by nothing else. Be
sceptical: videos often look plausible and still get the physics wrong.

{VERDICTS}"""


# The listing's `summary` is not asked for: we count the verdicts ourselves.
class Critique(BaseModel):
    rule_checks: list[RuleCheck]


class Verification(ChatStage[Critique]):
    name = "verification"
    record = Critique

    def skips(self, clip: Clip) -> bool:
        return not clip.principles  # A person kept it all the same.

    def inputs(self, clip: Clip) -> Any:
        return [clip.digest, _claims(clip)]

    def wording(self) -> Any:
        return REQUEST

    def request(self, clip: Clip) -> list[Part]:
        return [*numbered_frames(self.store, clip), REQUEST, json.dumps(_claims(clip), ensure_ascii=False)]

    def check(self, clip: Clip, record: Critique) -> None:
        refuse_other_ids(record.rule_checks, (principle.id for principle in clip.principles))
        if any(not 0 <= n < len(FRAME_POSITIONS) for each in record.rule_checks for n in each.evidence_frames):
            raise ValueError("`evidence_frames` names a frame that was not shown")

    def accept(self, clip: Clip, record: Critique) -> None:
        verdicts = {
            check.id: check.model_dump(exclude={"result"}) | {"verdict": check.result} for check in record.rule_checks
        }
        clip.principles = [principle.model_copy(update=verdicts[principle.id]) for principle in clip.principles]
        score = verification_score(clip.principles) or 0.0
        if score < self.config.min_score:
            reason = f"{score:.0%} of its principles are supported, and {self.config.min_score:.0%} must be"
            clip.reject(self.name, reason)


def _claims(clip: Clip) -> list[dict[str, Any]]:
    return [principle.model_dump(include={"id", "instruction", "visual_cues"}) for principle in clip.principles]
