"""A video prompt for each clip: start state, trigger, transition and final state, under a fixed camera."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from ....llm import Part
from ....principles import Text
from ..clips import Clip
from ..store import key_of
from .chat import ChatStage

REQUEST = """\
Plan a three-second, photorealistic video for a text-to-video model. It must show one physical transition happening to
one subject, from before it begins until it is complete. The brief below names both.

- The change has a visible, ordinary cause and obeys physics. Add the props that it needs. If the subject cannot undergo
  this transition at all, take a similar one that can.
- Nothing else happens, and something in the background stays put. Use time-lapse or slow motion if the pace needs it.
- The camera is on a tripod: imply no movement, zoom or cut.
- Follow the brief's constraints. Follow its place, light and framing where they suit the transition.
- No brands, lettering, known people, special effects, cruelty or dangerous procedures.

Write plain English sentences without labels, 70 to 120 words in all."""

FIXED_CAMERA = "Static camera on a tripod, one continuous shot."

# Requests know nothing of each other, so these keep the clips of one subject apart.
VARIETY = {
    "place": ["a home", "a workshop", "a garden", "a studio", "a street", "the countryside", "a laboratory", "a shop"],
    "light": ["soft daylight", "direct sun", "warm lamplight", "overcast", "low evening sun", "neutral overhead light"],
    "framing": ["close, from the side", "medium, at eye level", "medium, from above", "wide", "close, from above"],
}


class VideoPlan(BaseModel):
    start_state: Text = Field(description="The subject and its surroundings before anything changes.")
    trigger: Text = Field(description="The event that sets the change off.")
    transition: Text = Field(description="What can be seen while the change is under way.")
    final_state: Text = Field(description="How the subject looks once it is over.")


class Prompts(ChatStage[VideoPlan]):
    name = "prompts"
    record = VideoPlan

    def inputs(self, clip: Clip) -> Any:
        transition = clip.known_transition
        return [self.config.seed, clip.id, transition.constraints, self._draw(clip, transition.subjects)]

    def wording(self) -> Any:
        return [REQUEST, VARIETY]

    def request(self, clip: Clip) -> list[Part]:
        transition = clip.known_transition
        brief = {
            "domain": transition.domain,
            "transition": transition.name,
            "subject": self._draw(clip, transition.subjects),
            "constraints": transition.constraints,
        } | {aspect: self._draw(clip, choices) for aspect, choices in VARIETY.items()}
        return [REQUEST, json.dumps(brief, ensure_ascii=False)]

    def accept(self, clip: Clip, record: VideoPlan) -> None:
        clip.prompt = " ".join(
            [record.start_state, record.trigger, record.transition, record.final_state, FIXED_CAMERA]
        )

    def _draw(self, clip: Clip, choices: Sequence[str]) -> str:
        """Rendezvous hashing: a subject added to a pool changes only the clips that now show it."""
        return max(choices, key=lambda choice: key_of(self.config.seed, clip.id, choice))
