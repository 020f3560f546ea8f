"""The orders in which a page lists its cases. The first puts those on top that are most worth a look."""

from functools import partial

import numpy as np

from ..pixels import levels, open_picture
from ..run import Case, for_each
from .comparison import Comparison, Section

GLANCE = (64, 64)


def rank_cases(comparison: Comparison) -> dict[str, dict[str, float]]:
    """For each order, the cases' ranks by id. The highest comes first, and a case without one last."""
    headline, orders = comparison.headline, {}
    if headline and len(headline.by_run) == len(comparison.runs):
        orders = _by_score(comparison, headline)
    elif len(comparison.runs) > 1:
        differences = for_each(partial(_difference_in_pixels, comparison), comparison.cases, "Comparing")
        orders = {"Most different images": differences}
    return orders | {"The benchmark's": {case.id: -number for number, case in enumerate(comparison.cases)}}


def _by_score(comparison: Comparison, section: Section) -> dict[str, dict[str, float]]:
    """A case that a run did not complete has no rank, since its score says nothing of the image."""
    merits = {
        case.id: [section.sign * metric.tallies[case.id].figure for metric in section.by_run.values()]
        for case in comparison.cases
        if all(
            case.id in metric.tallies and case.id not in metric.failed and case.id in comparison.scores[name].digests
            for name, metric in section.by_run.items()
        )
    }
    if len(section.by_run) == 1:
        return {
            title: {case_id: sign * merit for case_id, (merit,) in merits.items()}
            for title, sign in (("Worst scores", -1), ("Best scores", 1))
        }
    orders = {"Largest gaps between runs": {case_id: max(each) - min(each) for case_id, each in merits.items()}}
    for number, name in enumerate(section.by_run):
        leads = {case_id: each[number] - sum(each) / len(each) for case_id, each in merits.items()}
        orders[f"Where {name} is ahead"] = leads
        orders[f"Where {name} is behind"] = {case_id: -lead for case_id, lead in leads.items()}
    return orders


def _difference_in_pixels(comparison: Comparison, case: Case) -> float | None:
    if not all(case.id in scores.digests for scores in comparison.scores.values()):
        return None
    glances = [levels(open_picture(run.folder / case.image, GLANCE), GLANCE) for run in comparison.runs.values()]
    return float(np.ptp(glances, axis=0).mean())
