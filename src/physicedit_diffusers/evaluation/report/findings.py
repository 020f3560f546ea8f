"""What a comparison shows, and what it does not, in sentences."""

import math
import re
from itertools import combinations

from ..tables import Estimate
from .comparison import Comparison, Section


def verdict(comparison: Comparison) -> str:
    """Which run is best, and whether that is more than chance."""
    if not (section := comparison.headline):
        return "Nothing has judged these edits, so this page does not say how good they are."
    names = list(section.by_run)
    if len(comparison.runs) == 1:
        (estimate,) = section.rows[0].estimates
        return f"{names[0]} scores {_figure(section, estimate)} in “{section.metric.title}”."
    if len(names) == 1:
        return "No two runs have had the same judge, so none can be called best."
    scope = "" if len(names) == len(comparison.runs) else f"Of {_listed(names)}, which had one judge: "
    return scope + _ranking(comparison, section)


def caveats(comparison: Comparison) -> list[str]:
    shared, size, found = len(comparison.cases), comparison.benchmark.size, []
    if any(len(run.cases) > shared for run in comparison.runs.values()):
        found.append(f"The runs cover different cases. Every figure is for the {shared:,} that they share.")
    if size and shared != size:
        found.append(f"This page covers {shared:,} cases, and the paper's figures cover {size:,}.")
    if (headline := comparison.headline) and len(headline.by_run) < len(comparison.runs):
        found.append("Only runs of one judge compare, and no judge has had all of these. Score them with the same one.")
    if comparison.sections and not headline:
        found.append(f"“{comparison.sections[0].metric.title}” does not say whether an edit was made, or is right.")
    for first, second in combinations(comparison.runs, 2):
        if count := comparison.identical(first, second):
            found.append(f"{first} and {second} have identical images in {count:,} cases, which count as level.")
    for name in comparison.runs:
        found += _caveats_of_run(comparison, name) + _caveats_of_critic(comparison, name)
    return found


def _ranking(comparison: Comparison, section: Section) -> str:
    overall, title = section.rows[0], f"“{section.metric.title}”"
    leads = {
        name: {
            other: _lead(section, section.difference(overall, name, other)) for other in section.by_run if other != name
        }
        for name in section.by_run
    }
    for name, other in combinations(leads, 2):
        if math.isnan(leads[name][other].value):
            return f"{name} and {other} completed no case in common, so no run can be called best."
    best = max(leads, key=lambda name: min(lead.value for lead in leads[name].values()))
    rival, lead = min(leads[best].items(), key=lambda each: (_is_clear(each[1]), each[1].value))
    cases = overall.cases - lead.lacking
    scope = f" on the {cases:,} cases that both completed" if lead.lacking else ""
    if comparison.identical(best, rival) == len(comparison.cases):
        return f"No run is best in {title}: {best} and {rival} have identical images."
    if lead.value <= 0:
        return f"No run is best in {title}: {best} is not ahead of {rival}{scope}."
    margin = f"leads {rival} by {_figure(section, lead)}{scope}"
    if lead.excludes_zero:
        return f"{best} is best in {title}. It {margin}, which is more than chance."
    doubt = "which may be chance" if lead.interval else "but these are too few cases to tell that from chance"
    behind = [
        name
        for name in leads
        if name not in (best, rival) and all(_is_clear(leads[each][name]) for each in (best, rival))
    ]
    rest = f" Both lead {_listed(behind)} by more than chance." if behind else ""
    return f"No run is clearly best in {title}: {best} {margin}, {doubt}.{rest}"


def _is_clear(lead: Estimate) -> bool:
    return lead.value > 0 and lead.excludes_zero


def _lead(section: Section, difference: Estimate) -> Estimate:
    """Positive where the first run is the better."""
    if section.sign > 0:
        return difference
    interval = difference.interval and (0 - difference.interval[1], 0 - difference.interval[0])
    return Estimate(-difference.value, interval, difference.lacking)


def _figure(section: Section, estimate: Estimate) -> str:
    form = f"{{:.{section.metric.decimals}f}}"
    interval = f" (95% interval: {form} to {form})".format(*estimate.interval) if estimate.interval else ""
    return form.format(estimate.value) + interval


def _caveats_of_run(comparison: Comparison, name: str) -> list[str]:
    setup, scores = comparison.runs[name].setup, comparison.scores[name]
    applies = {
        "has not been scored.": not scores.metrics,
        "has scores from release 0.1.0, which cannot show that they are of these images. Score it again.": (
            scores.version == 1
        ),
        f"had {setup.prompt_level} prompts, and the paper's figures superficial ones.": (
            setup.prompt_level not in (None, "superficial")
        ),
        "is a run on the `train` split, which its model may have been trained on.": setup.split == "train",
    }
    shortfalls = [f"{name}: {sentence}" for sentence in scores.shortfalls(among=comparison.versions)]
    return shortfalls + [f"{name} {sentence}" for sentence, is_true in applies.items() if is_true]


def _caveats_of_critic(comparison: Comparison, name: str) -> list[str]:
    run, scores, found = comparison.runs[name], comparison.scores[name], []
    if not run.setup.critic:
        return []
    critic = _model_name(run.setup.critic)
    if any(metric.judge and _model_name(metric.judge.model) == critic for metric in scores.metrics.values()):
        found.append(f"{name} had {critic} as both critic and judge, which flatters its score. Use another judge.")
    if "official" in scores.metrics:
        found.append(f"{name} had the critic {critic}. If that was the official scorer's judge, it flatters the score.")
    records = [run.record(case) for case in comparison.cases if case.id in scores.digests]
    if count := sum(not (each and each.review) or each.review["status"] == "unchecked" for each in records):
        found.append(f"{name}: the critic has left {count:,} images unchecked. Rerun `physicedit eval generate`.")
    return found


def _model_name(model: str) -> str:
    """Servers name one model with or without its owner, folder or date."""
    return re.sub(r"-\d{4}-\d\d-\d\d$", "", model.rstrip("/").rpartition("/")[2]).lower()


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
