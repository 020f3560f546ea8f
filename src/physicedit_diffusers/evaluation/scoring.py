"""Scoring a run. Scores add up: each judge and reference that the run has had stays."""

from typing import TYPE_CHECKING

from pydantic_core import to_json

from ..terminal import say
from .benchmarks import BENCHMARKS
from .pixels import levels, open_picture, psnr
from .run import Case, Run, digest, for_each
from .scores import Judgement, Metric, Rating, Scores, Tally, kind_of

if TYPE_CHECKING:
    from .judge import Judge

OUTDATED = "the official scorer rated an earlier image. Delete what it wrote of the case, and run it again"


def score_run(run: Run, judge: "Judge | None" = None, reference: Run | None = None) -> Scores:
    """Write and return the run's scores. With a `reference`, they include how close the two runs' images are."""
    benchmark, scores = BENCHMARKS[run.setup.benchmark], Scores.blank(run)
    if not scores.present:
        raise ValueError(f"{run.folder} has no images yet. Rerun `physicedit eval generate`.")
    closeness = {"closeness": _closeness(run, reference)} if reference else {}
    judged = judge.score(run, scores.digests) if judge else {}
    measured = benchmark.measure(run)

    earlier = Scores.stored(run) or Scores()
    official, scores.ratings = _official(run, scores.digests, earlier.ratings)
    judged = _together(judged, _earlier_judges(run, scores.digests, earlier))
    closeness = _together(closeness, _earlier_references(run, scores, earlier, closeness))
    scores.metrics = official | judged | measured | closeness
    if not scores.metrics:
        raise ValueError(f"{run.folder} is a run of {benchmark.title}. {benchmark.why_no_scores}")
    scores.save(run)

    before, now = (_describe(each.headline) for each in (earlier, scores))
    if earlier.metrics and before != now:
        say(f"{run.folder}: the headline is now {now}. It was {before}.")
    elif measured and not scores.headline:
        say(f"{run.folder}: nothing has judged these edits, and Consistency rewards not editing. Add --judge MODEL.")
    return scores


def _describe(headline: Metric | None) -> str:
    if headline is None:
        return "no judgement of the edits"
    return f"“{headline.title}”" + (f" by {headline.judge}" if headline.judge else "")


def _official(
    run: Run, digests: dict[str, str], earlier: dict[str, Rating]
) -> tuple[dict[str, Metric], dict[str, Rating]]:
    """A scorer's files do not say which image it saw. So the very same words for another image are outdated."""
    benchmark, ratings = BENCHMARKS[run.setup.benchmark], dict(earlier)
    if not (judgements := benchmark.read_official(run)):
        return {}, {}
    for case_id, given in judgements.items():
        now = Rating(digest(to_json(given)), digests.get(case_id))
        if case_id not in ratings or ratings[case_id].judgements != now.judgements:
            ratings[case_id] = now
        if ratings[case_id] != now:
            judgements[case_id] = [Judgement(question=each.question, fault=each.fault or OUTDATED) for each in given]
    return benchmark.official_scale.total("official", judgements, digests), ratings


def _together(new: dict[str, Metric], earlier: dict[str, Metric]) -> dict[str, Metric]:
    """The latest of each kind has the plain key."""
    metrics = dict(new)
    for key, metric in earlier.items():
        kind = kind_of(key)
        if metrics.setdefault(kind, metric).basis != metric.basis:
            metrics[f"{kind}:{metric.basis}"] = metric
    return metrics


def _earlier_judges(run: Run, digests: dict[str, str], earlier: Scores) -> dict[str, Metric]:
    """Totalled anew from their kept replies, which belong to the images that they were given."""
    metrics: dict[str, Metric] = {}
    for name in (metric.judge for key, metric in earlier.metrics.items() if kind_of(key) == "built_in" if metric.judge):
        from .judge import total_replies

        totals = total_replies(run, name, digests)
        if any(each.answer for given in totals["built_in"].judgements.values() for each in given):
            metrics |= {f"{kind}:{name}": metric for kind, metric in totals.items()}
    return metrics


def _earlier_references(run: Run, now: Scores, earlier: Scores, new: dict[str, Metric]) -> dict[str, Metric]:
    renewed = {metric.reference for metric in new.values()}
    kept = {key: each for key, each in earlier.metrics.items() if each.reference and each.reference not in renewed}
    if not earlier.changes(now):
        return kept
    for metric in kept.values():
        say(f"{run.folder}: “{metric.title}” was of other images, and is dropped. --against measures it again.")
    return {}


def _closeness(run: Run, reference: Run) -> Metric:
    others = {(case.id, *case.sources): reference.image(case) for case in reference.cases}

    def measure(case: Case) -> Tally:
        if not (path := run.image(case)):
            return Tally(0)
        if not (other := others.get((case.id, *case.sources))):
            raise ValueError(f"The reference {reference.folder} has no image of the case {case.id}.")
        picture = open_picture(path)
        return Tally(psnr(levels(picture, picture.size) - levels(open_picture(other), picture.size)))

    name = f"{reference.name} ({digest(to_json(reference.image_digests()))[:8]})"  # two runs may have one name
    return Metric(
        title=f"PSNR against {reference.name}",
        note=f"PSNR of each whole image against that of the run {name}, in dB. Equal images get 100.",
        reference=name,
        tallies=for_each(measure, run.cases, "Comparing"),
    )
