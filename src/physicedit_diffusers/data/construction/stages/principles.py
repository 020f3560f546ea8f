"""Physical principles that a clip should obey (the fields of the paper's listing 2)."""

import json
from typing import Any

from pydantic import BaseModel, Field

from ....llm import Part
from ....principles import ProposedPrinciple, Text, refuse_repeated_ids
from ...schema import Principle
from ..clips import Clip
from ..transitions import Transition
from .chat import ChatStage
from .keyframes import numbered_frames

REQUEST = """\
A video is meant to show one physical transition. List the principles that any true recording of it would obey, so that
someone can check each against a few stills in time order. Give as many as `max_principles`, the most telling first.

- Draw on established physics, chemistry or biology, and make each principle specific to this transition.
- Each must be something that stills can confirm or refute.
- Mention only things that the scene is known to hold, and nothing about filming or style."""

UNSORTED = """\
Nobody has named this video's transition. Set `transition_name` to the best of `known_transitions`, or to a short name
of your own if none fits. If nothing changes physically, give no principles."""


class PrinciplePlan(BaseModel):
    transition_name: Text
    state_category: str = ""
    context_subjects: list[str] = Field([], description="The things that take part, as bare nouns.")
    principles: list[ProposedPrinciple]
    invariants: list[str] = Field([], description="What stays true throughout.")
    assumptions: list[str] = Field([], description="Conditions taken for granted.")


class Principles(ChatStage[PrinciplePlan]):
    """A generated clip's principles come from its prompt alone, as in the paper. Footage has only its frames."""

    name = "principles"
    record = PrinciplePlan

    def inputs(self, clip: Clip) -> Any:
        return [self._brief(clip), clip.prompt or clip.digest]

    def wording(self) -> Any:
        return [REQUEST, UNSORTED]

    def request(self, clip: Clip) -> list[Part]:
        scene: list[Part] = [f"The video's prompt: {clip.prompt}"] if clip.prompt else numbered_frames(self.store, clip)
        request = REQUEST if clip.transition else f"{REQUEST}\n\n{UNSORTED}"
        return [*scene, request, json.dumps(self._brief(clip), ensure_ascii=False)]

    def check(self, clip: Clip, record: PrinciplePlan) -> None:
        refuse_repeated_ids(record.principles)

    def accept(self, clip: Clip, record: PrinciplePlan) -> None:
        clip.principles = [Principle(**each.model_dump()) for each in record.principles[: self.config.max_principles]]
        if not clip.principles:
            clip.reject(self.name, "the model found no principle to check")
        elif not clip.transition:
            name = record.transition_name
            clip.transition = self.catalogue.find(name) or Transition.unlisted(name.lower())

    def _brief(self, clip: Clip) -> dict[str, Any]:
        brief = {"max_principles": self.config.max_principles}
        if clip.transition:
            return brief | {"transition_name": clip.transition.name, "state_category": clip.transition.domain}
        return brief | {"known_transitions": [transition.name for transition in self.catalogue.select()]}
