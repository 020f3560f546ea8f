"""KRIS-Bench: edits that need knowledge, some of several images."""

from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..run import Case, Run, Setup, read_json
from ..scales import Judgements, Scale
from ..scores import Judgement
from .base import Benchmark, Entry, Load
from .fetching import Table, fetch_folder, open_files

CATEGORIES = {
    ("Factual", "Attribute Perception"): (
        *("count_change", "color_change", "size_adjustment", "part_completion", "anomaly_correction"),
    ),
    ("Factual", "Spatial Perception"): ("position_movement", "viewpoint_change"),
    ("Factual", "Temporal Prediction"): ("temporal_prediction",),
    ("Conceptual", "Social Science"): ("humanities", "practical_knowledge"),
    ("Conceptual", "Natural Science"): ("biology", "chemistry", "geography", "mathematics", "medicine", "physics"),
    ("Procedural", "Logical Reasoning"): ("abstract_reasoning", "rule-based_reasoning"),
    ("Procedural", "Instruction Decomposition"): ("multi-instruction_execution", "multi-element_composition"),
}
GROUPS = {category: groups for groups, categories in CATEGORIES.items() for category in categories}
WITH_KNOWLEDGE = ("Social Science", "Natural Science", "Logical Reasoning")
RATINGS = ("consistency_score", "quality_score", "instruction_score", "knowledge_score")
IMAGE_COLUMNS = ("image", "image_1", "image_2", "image_3", "image_4")


class _Annotation(BaseModel):
    ori_img: str | list[str]
    ins_en: str


class KrisBench(Benchmark):
    title = "KRIS-Bench"
    default_data = "Liang0223/KRIS_Bench"
    size = 1267
    order = tuple(name for groups in CATEGORIES for name in groups)
    official_scale = Scale(
        "Score",
        note="The official scorer's ratings, from 0 to 100. Cases weigh alike, as on the leaderboard.",
        pooled_note="The official scorer's ratings, from 0 to 100. Ratings weigh alike, as in BAGEL's scripts.",
    )
    why_no_scores = "Run its official scorer first, which writes a metrics.json for each category."

    def read(self, data: str, setup: Setup) -> list[Entry]:
        """The benchmark comes as a folder for each category, which its scorer reads, and as a table."""
        folder = fetch_folder(data, ["*"])
        annotations = sorted(folder.glob("*/annotation.json")) or sorted(folder.glob("KRIS_Bench/*/annotation.json"))
        return [entry for path in annotations for entry in _read_category(path)] or _read_table(str(folder))

    def read_official(self, run: Run) -> Judgements:
        files = {path.parent.name: read_json(path, dict[str, dict]) for path in run.folder.glob("*/metrics.json")}
        judgements = {}
        for case in run.cases if files else ():
            category, _, number = case.id.partition("/")
            asked = RATINGS if case.groups[1] in WITH_KNOWLEDGE else RATINGS[:3]
            judgements[case.id] = [_judgement(name, files.get(category, {}).get(number, {})) for name in asked]
        return judgements


def _judgement(name: str, given: dict[str, Any]) -> Judgement:
    aspect, rating = name.removesuffix("_score"), given.get(name)
    if not (isinstance(rating, int | float) and 1 <= rating <= 5):
        return Judgement(question=aspect.capitalize(), fault=f"its metrics.json lacks {name}")
    comment = str(given.get(f"{aspect}_reasoning") or "")
    return Judgement(question=aspect.capitalize(), answer=f"{rating:g} of 5", comment=comment, points=25 * (rating - 1))


def _read_category(path: Path) -> list[Entry]:
    entries, read = [], open_files(path.parent)
    for number, row in read_json(path, dict[str, _Annotation]).items():
        names = [row.ori_img] if isinstance(row.ori_img, str) else row.ori_img
        sources: list[Load] = [partial(read, name) for name in names]
        entries.append(_entry(path.parent.name, number, row.ins_en, sources))
    return entries


def _read_table(data: str) -> list[Entry]:
    table = Table.load(data, "train")
    filled = {column: table.has_picture(column) for column in IMAGE_COLUMNS}
    entries = []
    for index, row in enumerate(table.rows(["category", "id", "instruction"])):
        sources: list[Load] = [partial(table.picture, index, column) for column in filled if filled[column][index]]
        entries.append(_entry(row["category"], row["id"], row["instruction"], sources))
    return entries


def _entry(category: str, number: object, instruction: str, sources: list[Load]) -> Entry:
    if category not in GROUPS:
        raise ValueError(f"KRIS-Bench has no category `{category}`, only: {', '.join(GROUPS)}.")
    name = f"{category}/{number}"
    return Entry(Case(id=name, groups=GROUPS[category], instruction=instruction, image=f"{name}.jpg"), sources)
