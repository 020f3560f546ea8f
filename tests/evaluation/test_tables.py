import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physicedit_diffusers.evaluation.run import Case
from physicedit_diffusers.evaluation.scores import Metric, Tally
from physicedit_diffusers.evaluation.tables import Estimate, tabulate


def metric(totals, weights=None, **more):
    tallies = {str(n): Tally(total, weights[n] if weights else 1) for n, total in enumerate(totals)}
    return Metric(title="", note="", tallies=tallies, **more)


def cases(groups):
    return [Case(id=str(n), groups=each, instruction="", image="") for n, each in enumerate(groups)]


def test_the_interval_of_a_mean_is_the_normal_one():
    values = np.random.default_rng(1).normal(50, 10, 400)
    (row,) = tabulate([metric(values)], cases([()] * 400))
    half = 1.96 * values.std() / 20
    assert row.estimates[0].interval == pytest.approx((values.mean() - half, values.mean() + half), abs=0.1 * half)


def test_intervals_of_small_groups_cover_the_truth_about_as_often_as_they_say():
    samples = np.random.default_rng(3).normal(0, 1, (8, 1000))
    (row,) = tabulate([metric(sample) for sample in samples.T], cases([()] * 8))
    assert 0.92 < np.mean([not estimate.excludes_zero for estimate in row.estimates]) < 0.97


def test_pairing_finds_a_gain_that_the_spread_of_cases_hides():
    rng = np.random.default_rng(2)
    before = rng.normal(50, 20, 100)
    noise = rng.normal(0, 0.5, 100)
    (row,) = tabulate([metric(before), metric(before + 1 + noise), metric(before + noise)], cases([()] * 100))
    assert row.estimates[1].interval[0] < row.estimates[0].value
    assert [difference.excludes_zero for difference in row.differences] == [True, False]


def test_a_difference_leaves_out_what_either_run_lacks():
    totals = np.random.default_rng(4).uniform(40, 100, 20)
    broken = metric([0] * 8 + list(totals[8:]), failed=dict.fromkeys("0123456", "No reply"))
    digests = [{str(n): f"{run}{n}" for n in range(20) if (run, n) != ("a", 7)} for run in "ab"]
    (row,) = tabulate([broken, metric(totals)], cases([()] * 20), digests=digests)
    assert [each.lacking for each in row.estimates] == [8, 0]
    assert row.differences == [Estimate(0, (0, 0), lacking=8)]


def test_identical_images_are_level_whatever_the_judge_says():
    digests = [dict.fromkeys("01234", "same") | {"5": own} for own in "ab"]
    (row,) = tabulate([metric([10] * 6), metric([70] * 6)], cases([()] * 6), digests=digests)
    assert (row.differences[0].value, row.differences[0].excludes_zero) == (10, False)


def test_groups_weigh_alike_among_the_cases_that_count():
    whole, part = (
        metric([5 * weight, 5 * weight, 1], [weight, weight, 1], groups_weigh_alike=True) for weight in (0.01, 0.5)
    )
    overall = tabulate([whole, part], cases([("add",), ("add",), ("style",)]))[0]
    assert [each.value for each in (*overall.estimates, *overall.differences)] == [3, 3, 0]


def test_a_narrow_lead_does_not_hold_among_many_tries():
    assert [Estimate(-10, (-19, -1)).holds_among(tries) for tries in (1, 11)] == [True, False]
    assert Estimate(10, (5, 15)).holds_among(11)


def test_groups_follow_their_parent_in_the_given_order():
    rows = tabulate([metric([1, 2, 6])], cases([("a", "y"), ("b", "z"), ("a", "x")]), order=["b", "a"])
    assert [(row.name, row.cases, row.estimates[0].value) for row in rows] == [
        *[("Overall", 3, 3), ("b", 1, 2), ("z", 1, 2)],
        *[("a", 2, 3.5), ("x", 1, 6), ("y", 1, 1)],
    ]
    assert rows[1].estimates[0].interval is None


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 500), st.integers(1, 9)), min_size=5, max_size=20))
def test_a_figure_and_its_interval_lie_among_the_cases(tallies):
    totals, weights = zip(*tallies, strict=True)
    (row,) = tabulate([metric(totals, weights)] * 2, cases([()] * len(tallies)))
    own = [total / weight for total, weight in tallies]
    assert row.estimates[0].value == pytest.approx(sum(totals) / sum(weights))
    assert min(own) - 1e-9 <= row.estimates[0].interval[0] <= row.estimates[0].interval[1] <= max(own) + 1e-9
    assert row.differences[0].interval == (0, 0)
