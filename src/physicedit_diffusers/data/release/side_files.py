"""A transition folder's annotation file and drop list."""

import codecs
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, get_args

from pydantic import AliasPath, BaseModel, Field, ValidationError

from ..schema import Annotation, Principle, Verdict
from ..taxonomy import Category

ANNOTATIONS = "unified_output_new_qwen.jsonl"
DROP_LIST = "final_filter_videos.txt"
CHECK_FIELDS = ("evidence_frames", "matched_cues", "comment")


class Line(BaseModel, str_strip_whitespace=True):
    """A line of the annotation file. A model wrote the principles and checks, so their shape is not relied on."""

    idx: int
    edit_instruction: str = Field(min_length=1)
    prompt: str | None = None
    first_state_prompt: str | None = Field(None, validation_alias=AliasPath("triplet", "first_state_prompt"))
    middle_transition_prompt: str | None = Field(
        None, validation_alias=AliasPath("triplet", "middle_transition_prompt")
    )
    final_state_prompt: str | None = Field(None, validation_alias=AliasPath("triplet", "final_state_prompt"))
    principles: Any = Field(None, validation_alias=AliasPath("stage_a", "principles"))
    checks: Any = Field(None, validation_alias=AliasPath("stage_b", "rule_checks"))

    def annotation(self, row_id: str, category: Category) -> Annotation:
        checks = _by_id(self.checks)
        # A check whose id matches no principle still counts towards the score.
        principles = _by_id(self.principles)
        principles |= {key: {} for key in checks if key not in principles}
        return Annotation(
            id=row_id,
            **category._asdict(),
            instruction=self.edit_instruction,
            first_state_prompt=self.first_state_prompt or "",
            middle_transition_prompt=self.middle_transition_prompt or "",
            final_state_prompt=self.final_state_prompt or "",
            generation_prompt=self.prompt or "",
            principles=[_principle(key, fields, checks.get(key)) for key, fields in principles.items()],
        )


def read_annotations(content: bytes) -> tuple[dict[int, Line], list[int]]:
    """The lines by clip number, where a later one replaces an earlier, and the numbers of the broken lines."""
    lines, broken = {}, []
    for number, text in enumerate(content.splitlines(), start=1):
        if text := text.removeprefix(codecs.BOM_UTF8).strip():
            try:
                line = Line.model_validate_json(text)
                lines[line.idx] = line
            except ValidationError:
                broken.append(number)
    return lines, broken


def read_drop_list(content: bytes, path: PurePosixPath) -> set[str]:
    """The stems of the clips to drop."""
    text = content.decode(errors="replace").replace("\ufeff", "")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text, so the clips to drop are unknown. Save it as UTF-8.")
    return {PureWindowsPath(line.strip()).stem for line in text.splitlines() if line.strip()}


def _by_id(objects: Any) -> dict[str, dict[str, Any]]:
    numbered = enumerate(objects if isinstance(objects, list) else [])
    return {
        f"rule_{index}" if fields.get("id") in (None, "") else str(fields["id"]): fields
        for index, fields in numbered
        if isinstance(fields, dict)
    }


def _principle(key: str, fields: dict[str, Any], check: dict[str, Any] | None) -> Principle:
    fields = fields | {"id": key, "verdict": "unchecked"}
    if check is not None:
        result = str(check.get("result")).strip().lower()
        fields |= {name: check[name] for name in CHECK_FIELDS if name in check}
        fields["verdict"] = result if result in get_args(Verdict) else "unknown"
    fields = {name: value for name, value in fields.items() if name in Principle.model_fields}
    # A field of the wrong shape gets a second try as a list of one, and is then left empty.
    for repair in (lambda name: fields.update({name: [fields[name]]}), fields.pop):
        try:
            return Principle(**fields)
        except ValidationError as error:
            for name in {str(fault["loc"][0]) for fault in error.errors()}:
                repair(name)
    return Principle(**fields)
