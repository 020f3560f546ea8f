"""Figures for each group of cases, with bootstrap intervals and paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from .run import Case
from .scores import Metric

RESAMPLES = 2000
BATCH = 100  # resamples in memory at once
FEWEST_CASES = 5  # for an interval


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval, if there are enough cases for one."""

    value: float
    interval: tuple[float, float] | None
    lacking: int = 0
    """Cases without an image or a judgement. A run's figure counts them as the worst; a difference leaves them out."""

    @property
    def excludes_zero(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)

    def holds_among(self, tries: int) -> bool:
        """Whether the interval still excludes zero when it is widened for so many tries, by Bonferroni's rule."""
        stretch = NormalDist().inv_cdf(0.025 / tries) / NormalDist().inv_cdf(0.025)
        ends = [self.value + stretch * (end - self.value) for end in self.interval or (0, 0)]
        return self.excludes_zero and ends[0] * ends[1] > 0


@dataclass(frozen=True)
class Row:
    groups: tuple[str, ...]
    cases: int
    estimates: list[Estimate]
    """One for each run."""
    differences: list[Estimate]
    """One for each pair of runs. Its value is NaN if they completed no case in common."""

    @property
    def name(self) -> str:
        return self.groups[-1] if self.groups else "Overall"


@dataclass(frozen=True)
class _Entries:
    """Arrays of (cases, runs, ...)."""

    tallies: np.ndarray
    is_complete: np.ndarray
    images: np.ndarray
    groups: np.ndarray | None  # (cases,): a number for each, if the groups weigh alike

    def of(self, members: list[int]) -> "_Entries":
        groups = None if self.groups is None else self.groups[members]
        return _Entries(self.tallies[members], self.is_complete[members], self.images[members], groups)

    def weighed(self, tallies: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """One run's (cases, 2) tallies, with no weight where a case does not count."""
        if self.groups is not None:
            sizes = np.bincount(self.groups, counts)[self.groups].clip(min=1)
            tallies = tallies / (tallies[:, 1] * sizes)[:, None]
        return tallies * counts[:, None]


def tabulate(
    metrics: Sequence[Metric],
    cases: Sequence[Case],
    order: Sequence[str] = (),
    digests: Sequence[Mapping[str, str]] | None = None,
    pairs: Sequence[tuple[int, int]] | None = None,
) -> list[Row]:
    """One metric of one or several runs: overall, then each group followed by its parts.

    `digests` are those of each run's images. A pair (a, b) gives run a minus run b: by default, each minus the first.
    """
    if not (cases := [case for case in cases if all(case.id in metric.tallies for metric in metrics)]):
        return []
    digests = digests or [{case.id: str(run) for case in cases} for run in range(len(metrics))]
    images = np.array([[each.get(case.id, "") for each in digests] for case in cases])
    groups = np.unique(["\n".join(case.groups) for case in cases], return_inverse=True)[1]
    entries = _Entries(
        np.array([[metric.tallies[case.id] for metric in metrics] for case in cases], float),
        np.array([[case.id not in metric.failed for metric in metrics] for case in cases]) & (images != ""),
        images,
        groups if metrics[0].groups_weigh_alike else None,
    )
    members: dict[tuple[str, ...], list[int]] = {}
    for number, case in enumerate(cases):
        for depth in range(len(case.groups) + 1):
            members.setdefault(case.groups[:depth], []).append(number)

    def position(groups: tuple[str, ...]) -> list[tuple[int, str]]:
        return [(order.index(name) if name in order else len(order), name) for name in groups]

    pairs = [(run, 0) for run in range(1, len(metrics))] if pairs is None else pairs
    return [_row(groups, entries.of(members[groups]), pairs) for groups in sorted(members, key=position)]


def _row(groups: tuple[str, ...], entries: _Entries, pairs: Sequence[tuple[int, int]]) -> Row:
    count, runs = entries.is_complete.shape
    columns, shared = [entries.weighed(entries.tallies[:, run], np.ones(count)) for run in range(runs)], []
    for a, b in pairs:
        in_both = entries.is_complete[:, a] & entries.is_complete[:, b]
        # Whatever a judge says of two identical images, neither is better.
        is_same = (entries.images[:, a] == entries.images[:, b])[:, None]
        first, second = entries.tallies[:, a], entries.tallies[:, b]
        for own in (first, second):
            columns.append(entries.weighed(np.where(is_same, (first + second) / 2, own), in_both))
        shared.append(int(in_both.sum()))

    figures = _resample(np.stack(columns, 1))
    lacking = (~entries.is_complete).sum(0).tolist()
    differences = figures[runs::2] - figures[runs + 1 :: 2]
    return Row(
        groups,
        count,
        [_estimate(figures[run], count, lacking[run]) for run in range(runs)],
        [_estimate(each, both, count - both) for each, both in zip(differences, shared, strict=True)],
    )


def _resample(tallies: np.ndarray) -> np.ndarray:
    """From (cases, columns, 2) to (columns, 1 + resamples) figures. Sharing each resample is what pairs columns."""
    count, rng = len(tallies), np.random.default_rng(0)
    draws = (rng.multinomial(count, np.full(count, 1 / count), BATCH) for _ in range(RESAMPLES // BATCH))
    sums = np.concatenate([tallies.sum(0, keepdims=True), *(np.tensordot(draw, tallies, 1) for draw in draws)])
    with np.errstate(invalid="ignore"):  # a resample may hold no case that counts
        return (sums[..., 0] / sums[..., 1]).T


def _estimate(figures: np.ndarray, count: int, lacking: int) -> Estimate:
    figures = figures.round(12) + 0.0  # rounding errors must not exclude zero, nor give it a sign
    if count < FEWEST_CASES:
        return Estimate(float(figures[0]), None, lacking)
    low, high = np.nanquantile(figures[1:], [_tail(count), 1 - _tail(count)]).tolist()
    return Estimate(float(figures[0]), (low, high), lacking)


def _tail(count: int) -> float:
    """The share of resamples to cut at each end. 2.5% would make the intervals of small groups too narrow."""
    freedom = count - 1
    student = 1.96 + 2.4 / freedom + 3 / freedom**2  # the 97.5% point of Student's t, to about 1%
    return NormalDist().cdf(-student * (count / freedom) ** 0.5)
