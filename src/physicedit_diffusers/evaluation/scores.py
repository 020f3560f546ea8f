"""Scores by case, from which the figure of any group of cases follows."""

import json
import re
from collections.abc import Collection
from typing import NamedTuple

from pydantic import BaseModel, JsonValue

from ..atomic import write_text
from .run import Run, read_versioned

FORMAT_VERSION = 2
# The kinds of metric that say whether an edit is right, the most trusted first. The others reward not editing.
HEADLINES = ("official", "built_in", "error_ratio")


class Tally(NamedTuple):
    """A case's part in a figure. A group's figure is the sum of its totals over the sum of its weights."""

    total: float
    weight: float = 1

    @property
    def figure(self) -> float:
        return self.total / self.weight


class Judgement(BaseModel):
    """One answer or rating. Without a usable one, it has a fault in place of points."""

    question: str
    answer: str = ""
    comment: str = ""
    points: float | None = None
    fault: str | None = None


class JudgeName(BaseModel):
    model: str
    options: dict[str, JsonValue] = {}

    def __str__(self) -> str:
        return f"{self.model} {json.dumps(self.options, sort_keys=True)}" if self.options else self.model


class Metric(BaseModel):
    title: str
    note: str
    lower_is_better: bool = False
    decimals: int = 2
    groups_weigh_alike: bool = False
    judge: JudgeName | None = None
    reference: str | None = None
    """The run whose images it compares with."""
    tallies: dict[str, Tally]
    """By case id. A case to which the metric does not apply has none."""
    failed: dict[str, str] = {}
    """By case id, why a judgement is lacking. Its tally is the worst that the judgement could have been."""
    judgements: dict[str, list[Judgement]] = {}

    @property
    def basis(self) -> str:
        """Two metrics of one kind compare only if this is the same."""
        return str(self.judge or self.reference or "")


class Rating(NamedTuple):
    """Digests of what an official scorer said of a case, and of the case's image when that was first read."""

    judgements: str
    image: str | None


class Scores(BaseModel):
    version: int = 1
    metrics: dict[str, Metric] = {}
    """The headline comes first. The key is the kind, and `KIND:BASIS` for an earlier judge or reference."""
    present: list[str] = []
    """The cases that had an image. The others got the worst score."""
    missing: list[str] = []
    digests: dict[str, str] = {}
    """Of the images, by case id. Format 1 has none."""
    ratings: dict[str, Rating] = {}

    @classmethod
    def blank(cls, run: Run) -> "Scores":
        """For the run's images as they are now."""
        digests = run.image_digests()
        missing = [case.id for case in run.cases if case.id not in digests]
        return cls(version=FORMAT_VERSION, present=list(digests), missing=missing, digests=digests)

    @classmethod
    def stored(cls, run: Run) -> "Scores | None":
        """The last scores, whatever has become of the images since."""
        if not (path := run.folder / "scores.json").exists():
            return None
        scores = read_versioned(path, cls, FORMAT_VERSION)
        if scores.version == 1:
            _upgrade(scores.metrics, run.setup.benchmark)
        return scores

    @classmethod
    def load(cls, run: Run) -> "Scores":
        """The scores of the run's images, which have no metrics if it has not been scored."""
        now = cls.blank(run)
        scores = cls.stored(run) or now
        if changed := scores.changes(now):
            raise ValueError(
                f"{run.folder} has changed since it was scored, in {len(changed):,} of its cases, first {changed[0]}. "
                "Run `physicedit eval score` again."
            )
        return scores.model_copy(update={"digests": now.digests})

    def save(self, run: Run) -> None:
        write_text(run.folder / "scores.json", self.model_dump_json(exclude_defaults=True))

    def changes(self, now: "Scores") -> list[str]:
        """The cases that have come or gone, or whose image has, or is another."""
        moved = (set(self.present) ^ set(now.present)) | (set(self.missing) ^ set(now.missing))
        return sorted(moved | {case_id for case_id, each in self.digests.items() if now.digests.get(case_id) != each})

    @property
    def headline(self) -> Metric | None:
        return next((metric for key, metric in self.metrics.items() if kind_of(key) in HEADLINES), None)

    def shortfalls(self, among: Collection[str] | None = None, with_causes: bool = False) -> list[str]:
        """A sentence for each thing that is lacking. A cause can name a private host, so pages leave it out."""
        sentences, among = [], {*self.present, *self.missing} if among is None else among
        if lost := [case_id for case_id in self.missing if case_id in among]:
            sentences.append(
                f"{len(lost):,} of {len(among):,} cases have no image and get the worst score, first {lost[0]}."
            )
        for metric in (self.metrics[key] for key in HEADLINES if key in self.metrics):
            if failed := [(case_id, cause) for case_id, cause in metric.failed.items() if case_id in among]:
                sentence = f"{len(failed):,} of {len(among):,} cases lack a judgement, which counts as the worst."
                cause = " For {}, {}.".format(*failed[0])
                sentences.append(f"{metric.title}: {sentence}{cause if with_causes else ''}")
        return sentences


def kind_of(key: str) -> str:
    return key.partition(":")[0]


def _upgrade(metrics: dict[str, Metric], benchmark: str) -> None:
    """Format 1 had a judge or a reference only in the wording, and failures only beside the first way to total."""
    for key, metric in metrics.items():
        if named := re.search(r"Judged by (.+?)(?: (\{.*\}))? with this project's wording", metric.note):
            metric.judge = JudgeName(model=named[1], options=json.loads(named[2] or "{}"))
        if key == "closeness":
            metric.reference = metric.title.removeprefix("PSNR against ")
        metric.failed = metrics.get(key.removesuffix("_pooled"), metric).failed
        metric.groups_weigh_alike = (benchmark, key) == ("imgedit", "official")
