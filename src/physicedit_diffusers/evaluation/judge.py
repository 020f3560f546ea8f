"""The built-in judge for PICABench. It sees the official crops, but the wording is this project's."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from PIL import Image
from pydantic import BaseModel, ValidationError, field_validator
from tqdm import tqdm

from ..atomic import write_text
from ..llm import ChatClient, ChatError, ChatSettings, concurrently
from .benchmarks import BENCHMARKS
from .benchmarks.base import BOX_SIDE, Question
from .benchmarks.picabench import NOT_JUDGED, accuracy_scale, yes_or_no
from .pixels import open_picture
from .run import Run, digest
from .scales import Judgements
from .scores import Judgement, JudgeName, Metric

MARGIN = 20
REQUEST = (
    "The picture is all or part of a photo. Go by what is visible in it, not by what would be likely. "
    "Note in a sentence what you see that bears on the question, then say yes or no.\n\nQuestion: {}"
)


class Verdict(BaseModel):
    observation: str
    answer: Literal["Yes", "No"]

    @field_validator("answer", mode="before")
    @classmethod
    def _in_any_case(cls, answer: object) -> object:
        return yes_or_no(answer) if isinstance(answer, str) else answer


class Request(NamedTuple):
    case_id: str
    image: Path
    question: Question
    reply: Path
    """Where its reply is kept: under a digest of the model, its options, the wording, the image and the box."""


class Judge:
    def __init__(self, settings: ChatSettings) -> None:
        self.settings = settings

    @cached_property
    def client(self) -> ChatClient:
        """Made on first use, so that kept replies need no key."""
        return ChatClient(self.settings)

    def score(self, run: Run, digests: Mapping[str, str]) -> dict[str, Metric]:
        """Ask what has no kept reply yet, and total all replies. `digests` are those of the run's images."""
        if run.setup.benchmark != "picabench":
            raise ValueError("The built-in judge is for picabench only.")
        name, faults = JudgeName(model=self.settings.model, options=self.settings.options), {}
        requests = {each.reply: each for each in _requests(run, name, digests) if each.case_id in digests}
        if todo := [each for each in requests.values() if _kept(each) is None]:
            client = self.client
            asked = concurrently(lambda request: _ask(client, request), todo, self.settings.concurrency)
            for request, future in tqdm(asked, "Judging", len(todo), unit="question"):
                try:
                    future.result()
                except ChatError as error:
                    faults[request.reply] = str(error)
        return total_replies(run, name, digests, faults)


def total_replies(
    run: Run, name: JudgeName, digests: Mapping[str, str], faults: Mapping[Path, str] = {}
) -> dict[str, Metric]:
    """The accuracy that follows from one judge's kept replies. `faults` say why others are lacking."""
    judgements: Judgements = {}
    for request in _requests(run, name, digests):
        text = request.question.text
        if verdict := _kept(request):
            points = 100 * (verdict.answer == request.question.answer)
            judgement = Judgement(question=text, answer=verdict.answer, comment=verdict.observation, points=points)
        else:
            judgement = Judgement(question=text, fault=faults.get(request.reply, f"{NOT_JUDGED} by {name.model}"))
        judgements.setdefault(request.case_id, []).append(judgement)
    origin = f"Judged by {name} with this project's wording, so not the leaderboard's figure."
    return accuracy_scale("Accuracy (built-in judge)", origin).total("built_in", judgements, digests, name)


def crop(picture: Image.Image, box: dict[str, float] | None) -> Image.Image:
    """The box and its margin, enlarged. Boxes are in pixels at a long side of 1024; a void one means everything."""
    picture = _fit(picture)
    if not box:
        return picture
    left, top = max(0, box["x"] - MARGIN), max(0, box["y"] - MARGIN)
    right = min(picture.width, box["x"] + box["width"] + MARGIN)
    bottom = min(picture.height, box["y"] + box["height"] + MARGIN)
    return _fit(picture.crop((left, top, right, bottom))) if min(right - left, bottom - top) > 1 else picture


def _fit(picture: Image.Image) -> Image.Image:
    scale = BOX_SIDE / max(picture.size)
    width, height = (max(1, int(side * scale)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.LANCZOS)


def _requests(run: Run, name: JudgeName, digests: Mapping[str, str]) -> Iterator[Request]:
    for case in run.cases:
        seen = [name.model, name.options, digests.get(case.id)]
        for question in BENCHMARKS[run.setup.benchmark].questions(case):
            key = digest(json.dumps([*seen, REQUEST.format(question.text), question.box], sort_keys=True).encode())
            yield Request(case.id, run.folder / case.image, question, run.folder / "replies" / f"{key}.json")


def _ask(client: ChatClient, request: Request) -> None:
    view, text = crop(open_picture(request.image), request.question.box), request.question.text
    verdict = client.ask([view, REQUEST.format(text)], Verdict)
    about = {"case": request.case_id, "model": client.settings.model, "question": text}
    write_text(request.reply, json.dumps(about | verdict.model_dump(), indent=2))


def _kept(request: Request) -> Verdict | None:
    try:
        return Verdict.model_validate_json(request.reply.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
