"""The edit instruction and three paragraphs of reasoning (listing 4), bound by the verdicts."""

import json
from typing import Any

from pydantic import BaseModel, Field

from ....llm import Part
from ....principles import Text
from ..clips import Clip
from ..overrides import TEXTS
from .chat import ChatStage
from .keyframes import numbered_frames

REQUEST = """\
These frames show one physical change in time order. Write training text for an image editor that will be given the
first and must produce the last.

- What you see outranks everything in the notes below. Leave out whatever you would have to guess.
- Explain the change by the `supported_principles`, where they match what you see.
- The `excluded_principles` were refuted or could not be confirmed. State and imply none of them.
- `intended_scene` is what was asked for, and may not be what happened.
- Write about the scene itself, in plain prose. Never mention frames, videos, cameras, styles or principles."""


class Description(BaseModel):
    first_state_prompt: Text = Field(description="A paragraph on the start: objects, materials, layout and contacts.")
    middle_transition_prompt: Text = Field(description="The longest paragraph: how and why it changes, step by step.")
    final_state_prompt: Text = Field(description="A paragraph on how everything looks at the end.")
    edit_instruction: Text = Field(description="One imperative sentence with the trigger and, briefly, its effect.")


class Annotation(ChatStage[Description]):
    name = "annotation"
    record = Description

    def skips(self, clip: Clip) -> bool:
        return len(clip.override.texts) == len(TEXTS)

    def inputs(self, clip: Clip) -> Any:
        return [clip.digest, _notes(clip)]

    def wording(self) -> Any:
        return REQUEST

    def request(self, clip: Clip) -> list[Part]:
        return [*numbered_frames(self.store, clip), REQUEST, json.dumps(_notes(clip), ensure_ascii=False)]

    def accept(self, clip: Clip, record: Description) -> None:
        clip.description = record.model_dump(exclude={"edit_instruction"}) | {"instruction": record.edit_instruction}


def _notes(clip: Clip) -> dict[str, Any]:
    return {
        "transition": clip.known_transition.name,
        "intended_scene": clip.prompt,
        "supported_principles": [each.instruction for each in clip.principles if each.verdict == "supported"],
        "excluded_principles": [each.instruction for each in clip.principles if each.verdict != "supported"],
    }
