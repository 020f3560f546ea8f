"""From a judge's answers to metrics."""

from collections.abc import Collection
from dataclasses import dataclass

from .scores import Judgement, JudgeName, Metric, Tally

Judgements = dict[str, list[Judgement]]
"""By case id, one for each thing that is asked."""


@dataclass(frozen=True)
class Scale:
    title: str
    note: str
    pooled_note: str
    worst: float = 0
    groups_weigh_alike: bool = False

    def total(
        self, kind: str, judgements: Judgements, present: Collection[str], judge: JudgeName | None = None
    ) -> dict[str, Metric]:
        """By case, and pooled over all judgements. A lacking judgement, or any of a missing image, is the worst."""
        by_case, pooled, failed = {}, {}, {}
        made = {case_id: given for case_id, given in judgements.items() if case_id in present}
        for case_id, given in judgements.items():
            points = sum(each.points if each.points is not None and case_id in made else self.worst for each in given)
            by_case[case_id], pooled[case_id] = Tally(points / len(given)), Tally(points, len(given))
        for case_id, given in made.items():
            if faults := [each.fault for each in given if each.fault]:
                failed[case_id] = faults[0]
        first = Metric(title=self.title, note=self.note, judge=judge, tallies=by_case, failed=failed)
        second = first.model_copy(
            update={"title": f"{self.title}, pooled", "note": self.pooled_note, "tallies": pooled}
        )
        first.judgements, first.groups_weigh_alike = made, self.groups_weigh_alike
        return {kind: first, f"{kind}_pooled": second}
