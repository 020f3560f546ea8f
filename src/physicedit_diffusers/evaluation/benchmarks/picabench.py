"""PICABench: yes-or-no questions about regions of the result, and how well the rest was kept."""

import json
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel

from ...atomic import write_text
from ..pixels import levels, open_picture, psnr
from ..run import Case, Run, Setup, for_each, read_json
from ..scales import Judgements, Scale
from ..scores import Judgement, Metric, Tally
from .base import Benchmark, Entry, Question
from .fetching import Table

ANNOTATION = ("physics_category", "physics_law", "edit_operation", "annotated_qa_pairs", "edit_area")
CONSISTENCY_SIZE = (512, 512)
OFFICIAL_ANSWERS = "meta_info_gpt_output_1024_crop_box_and_resize.json"
NOT_JUDGED = "it was not judged"


def accuracy_scale(title: str, origin: str) -> Scale:
    return Scale(title, f"Right answers in %, averaged by case. {origin}", f"Right answers in % of all. {origin}")


class PicaBench(Benchmark):
    title = "PICABench"
    default_data = "Andrew613/PICABench"
    size = 900
    order = (
        *("Optics", "Light Propagation", "Light Source Effects", "Reflection", "Refraction"),
        *("Mechanics", "Deformation", "Causality", "State", "Global", "Local"),
    )
    official_scale = accuracy_scale("Accuracy", "The answers are the official scorer's.")

    def read(self, data: str, setup: Setup) -> list[Entry]:
        table, prompt = Table.load(data, "picabench"), f"{setup.prompt_level}_prompt"
        entries = []
        for number, row in enumerate(table.rows([prompt, *ANNOTATION])):
            name, source = f"{number:05}", partial(table.picture, number, "input_image")
            groups = (row["physics_category"], row["physics_law"].replace("_", " "))
            case = Case(id=name, groups=groups, instruction=row.pop(prompt), image=f"images/{name}.jpg", annotation=row)
            entries.append(Entry(case, [source], copies={_input_path(case): source}))
        return entries

    def write_index(self, run: Run) -> None:
        index = [
            {"index": int(case.id), "input_path": _input_path(case), "output_path": case.image, **case.annotation}
            for case in run.cases
        ]
        write_text(run.folder / "meta_info.json", json.dumps(index, indent=1))

    def questions(self, case: Case) -> list[Question]:
        pairs = case.annotation["annotated_qa_pairs"] or ()
        return [Question(pair["question"], yes_or_no(pair["answer"]), pair["box"]) for pair in pairs]

    def read_official(self, run: Run) -> Judgements:
        if not (path := run.folder / OFFICIAL_ANSWERS).exists():
            return {}
        answers = {
            (f"{case.index:05}", number): answer
            for case in read_json(path, list[_OfficialCase])
            for number, answer in enumerate(case.annotated_qa_pairs)
        }
        return {
            case.id: [_judgement(each.text, answers.get((case.id, number))) for number, each in enumerate(questions)]
            for case in run.cases
            if (questions := self.questions(case))
        }

    def measure(self, run: Run) -> dict[str, Metric]:
        consistency = Metric(
            title="Consistency",
            note="PSNR against the source outside the annotated edit area, at 512×512, in dB.",
            tallies=for_each(partial(_consistency, run), run.cases, "Measuring"),
        )
        return {"consistency": consistency}


def yes_or_no(answer: str) -> str:
    return answer.strip(" .").capitalize()


def kept_region(size: tuple[int, int], edit_area: Any) -> np.ndarray:
    """The pixels at the consistency size that lie in no edited rectangle of a source of `size`."""
    mask = Image.new("1", CONSISTENCY_SIZE, 1)
    across, down = (to / side for to, side in zip(CONSISTENCY_SIZE, size, strict=True))
    for box in edit_area if isinstance(edit_area, list) else ():
        left, top = box["x"] * across, box["y"] * down
        ImageDraw.Draw(mask).rectangle((left, top, left + box["width"] * across, top + box["height"] * down), 0)
    return np.asarray(mask)


def _input_path(case: Case) -> str:
    return f"input_img/{case.id}.jpg"


def _consistency(run: Run, case: Case) -> Tally | None:
    if case.fault:
        return Tally(0)
    source = open_picture(run.folder / _input_path(case))
    if not (kept := kept_region(source.size, case.annotation["edit_area"])).any():
        return None
    if not (path := run.image(case)):
        return Tally(0)
    return Tally(psnr((levels(open_picture(path), CONSISTENCY_SIZE) - levels(source, CONSISTENCY_SIZE))[kept]))


class _OfficialAnswer(BaseModel):
    model_answer: str = "Error"
    model_explanation: str = ""
    is_correct: bool = False
    visualization_path: str | None = None


class _OfficialCase(BaseModel):
    index: int
    annotated_qa_pairs: list[_OfficialAnswer]


def _judgement(question: str, given: _OfficialAnswer | None) -> Judgement:
    if given is None:
        return Judgement(question=question, fault=NOT_JUDGED)
    if not given.visualization_path:  # it then judges a white picture
        return Judgement(question=question, fault="the official scorer could not open its image")
    if given.model_answer not in ("Yes", "No"):
        return Judgement(question=question, fault="the official judge gave no yes or no")
    points = 100 * given.is_correct
    return Judgement(question=question, answer=given.model_answer, comment=given.model_explanation, points=points)
