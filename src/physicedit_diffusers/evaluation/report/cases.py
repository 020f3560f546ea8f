"""Each case as an item of the page: its pictures, and why it scored as it did."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...pages import Item, Page
from ..benchmarks.base import BOX_SIDE, Question
from ..run import Case, Record, for_each
from ..scores import Judgement, Metric
from .comparison import Comparison
from .pictures import Picture, add_picture
from .ranking import rank_cases

MAILED_CASES, MAILED_BYTES = 40, 12e6  # of pictures; mail adds a third, and commonly ends at 25 MB
TONES: dict[float | None, str] = {None: "doubt", 0: "bad", 100: "good"}  # by a judgement's points


@dataclass(frozen=True)
class Pictures:
    inputs: dict[str, Picture | None]
    """By label."""
    results: dict[str, Picture | None]
    """By run."""

    @property
    def size_in_page(self) -> int:
        return sum(len(each.address) for each in (*self.inputs.values(), *self.results.values()) if each)


@dataclass(frozen=True)
class Result:
    """One run's part in a case."""

    name: str
    instruction: str
    is_made: bool
    record: Record | None
    metric: Metric | None
    figure: float | None
    judgements: list[Judgement]
    is_lacking: bool
    tones: list[str]
    """For each judgement, the class that colours it."""


def case_items(comparison: Comparison, page: Page, gallery_size: int | None) -> Iterator[Item]:
    orders = rank_cases(comparison)
    if page.single_file:
        pictures = _few_pictures(comparison, page, next(iter(orders.values())), gallery_size)
    else:
        pictures = for_each(partial(_pictures, comparison, page), comparison.cases, "Adding pictures")
    for case in comparison.cases:
        results = [_result(comparison, name, own) for name, own in comparison.versions[case.id].items()]
        questions, shown = comparison.benchmark.questions(case), pictures.get(case.id)
        html = page.render(
            "case.html.jinja", case=case, results=results, questions=questions, pictures=shown, regions=_regions
        )
        texts = dict.fromkeys([*(result.instruction for result in results), *(each.text for each in questions)])
        facets = {
            "Category": [category_of(case.groups[: depth + 1]) for depth in range(len(case.groups))],
            "Lacking in": [result.name for result in results if result.is_lacking],
            "Pictures": ["Shown" if shown else "Left out"] if page.single_file else [],
        }
        ranks = {title: ranks.get(case.id, -math.inf) for title, ranks in orders.items()}
        yield Item(case.id, html, " ".join(texts), facets, ranks)


def category_of(groups: tuple[str, ...]) -> str:
    return " / ".join(groups)


def _result(comparison: Comparison, name: str, case: Case) -> Result:
    metrics = (section.by_run[name] for section in comparison.sections if name in section.by_run)
    metric, is_made = next(metrics, None), case.id in comparison.scores[name].digests
    tally = metric.tallies.get(case.id) if metric else None
    judgements = metric.judgements.get(case.id, []) if metric else []
    return Result(
        name,
        case.instruction,
        is_made,
        record=comparison.runs[name].record(case) if is_made else None,
        metric=metric,
        figure=tally.figure if tally else None,
        judgements=judgements,
        is_lacking=not is_made or bool(metric and case.id in metric.failed),
        tones=[TONES.get(each.points, "") for each in judgements],
    )


def _pictures(comparison: Comparison, page: Page, case: Case) -> Pictures:
    versions = comparison.versions[case.id]
    owner, case = min(versions.items(), key=lambda each: bool(each[1].fault))
    inputs = {f"Source {number}" if case.sources[1:] else "Source": path for number, path in enumerate(case.sources, 1)}
    inputs |= {"True outcome": case.target} if case.target else {}
    digests, folder = (
        {name: comparison.scores[name].digests.get(case.id) for name in versions},
        comparison.runs[owner].folder,
    )
    return Pictures(
        {label: add_picture(page, folder / path, Path(path).stem) for label, path in inputs.items()},
        {
            name: add_picture(page, comparison.runs[name].folder / case.image, digest) if digest else None
            for name, digest in digests.items()
        },
    )


def _few_pictures(
    comparison: Comparison, page: Page, ranks: dict[str, float], count: int | None
) -> dict[str, Pictures]:
    """Of the `count` highest cases. By default, of no more than can be mailed."""
    ranked = sorted(comparison.cases, key=lambda case: -ranks.get(case.id, -math.inf))
    chosen = ranked[: MAILED_CASES if count is None else count]
    pictures = for_each(partial(_pictures, comparison, page), chosen, "Adding pictures")
    while count is None and sum(each.size_in_page for each in pictures.values()) > MAILED_BYTES:
        pictures.popitem()
    return pictures


def _regions(questions: list[Question], tones: list[str], size: tuple[int, int]) -> Iterator[tuple[object, ...]]:
    """The questions' boxes, which may overshoot, as the `picture` macro takes them."""
    width, height = (side * BOX_SIDE / max(size) for side in size)
    for number, question in enumerate(questions):
        if box := question.box:
            left, top = max(0, box["x"] / width), max(0, box["y"] / height)
            right, bottom = min(1, (box["x"] + box["width"]) / width), min(1, (box["y"] + box["height"]) / height)
            if right > left and bottom > top:
                yield number + 1, tones[number] if tones else "", left, top, right - left, bottom - top
