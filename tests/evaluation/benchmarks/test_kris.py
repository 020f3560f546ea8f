import json
from collections import Counter

import pytest

from physicedit_diffusers.evaluation.benchmarks.kris import IMAGE_COLUMNS, RATINGS
from physicedit_diffusers.evaluation.pixels import open_picture
from physicedit_diffusers.evaluation.scores import Scores
from tests.evaluation.stand_ins import encoded, figures, paint, picture, plan, write_file, write_kris, write_table
from tests.hub_server import serve_hub
from tests.shared_files import SHARED, needs_shared

ROWS = [
    {"type": "physics", "id": "1", "ori_img": "1.JPG", "ins_en": "Drop it"},
    {"type": "temporal_prediction", "id": "1", "ori_img": ["1-1.jpg", "1-2.jpg", "1-4.jpg"], "ins_en": "Frame 3"},
]


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    rows = json.loads((SHARED / "benchmarks/kris_all_annotations.json").read_bytes())
    run = plan(tmp_path_factory.mktemp("run"), "kris", write_kris(tmp_path_factory.mktemp("data"), rows))
    content = encoded(picture())
    for case in run.cases:
        write_file(run.folder / case.image, content)
    return run


@pytest.fixture(scope="module")
def published():
    return json.loads((SHARED / "benchmarks/published_totals.json").read_bytes())


def rate(run, ratings):
    """Write the official scorer's files, with `ratings(case)` in the order of `RATINGS`."""
    files = {}
    for case in run.cases:
        category, number = case.id.split("/")
        files.setdefault(category, {})[number] = dict(zip(RATINGS, ratings(case), strict=False))
    for category, content in files.items():
        write_file(run.folder / category / "metrics.json", content)
    return run


def by_name(scores):
    return {group.rpartition("/")[2].replace("overall", "Overall"): value for group, value in scores.items()}


@needs_shared
def test_all_real_cases_are_read(real_run, published):
    assert Counter(case.groups[1] for case in real_run.cases) == published["kris_cases_per_dimension"]
    assert len(real_run.cases) == 1267
    assert Counter(min(len(case.sources), 2) for case in real_run.cases) == {1: 1267 - 149, 2: 149}


@needs_shared
def test_the_leaderboards_totals_follow_from_its_dimensions(real_run, published):
    for totals in published["kris_case_weighted"].values():
        rate(real_run, lambda case, totals=totals: [1 + totals[case.groups[1]] / 25] * 4)
        assert by_name(figures(real_run)["official"]) == pytest.approx(totals, abs=0.01)


@needs_shared
def test_bagels_pooled_totals_follow_from_its_ratings(real_run, published):
    for totals in published["kris_score_pooled"].values():

        def ratings(case, totals=totals):
            return [1 + value / 25 for name, value in totals[case.groups[1]].items() if name != "AVG"]

        expected = {name.removesuffix(" Knowledge"): parts["AVG"] for name, parts in totals.items()}
        assert by_name(figures(rate(real_run, ratings))["official_pooled"]) == pytest.approx(expected, abs=0.01)


def test_the_hubs_table_and_the_scorers_folders_give_the_same_cases(tmp_path):
    frames = [encoded(picture((50 * number, 0, 0), (32, 32))) for number in range(3)]
    rows = [
        {"category": row["type"], "id": row["id"], "instruction": row["ins_en"]}
        | dict(zip(IMAGE_COLUMNS, frames[:count], strict=False))
        for row, count in zip(ROWS, (1, 3), strict=True)
    ]
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("Liang0223/KRIS_Bench", write_table(tmp_path / "table", "train", rows, IMAGE_COLUMNS), "dataset")
        run = plan(tmp_path / "from-table", "kris", "")
    write_kris(tmp_path / "clone/KRIS_Bench", ROWS)
    assert run.cases == plan(tmp_path / "from-folders", "kris", tmp_path / "clone").cases
    assert [case.image for case in run.cases] == ["physics/1.jpg", "temporal_prediction/1.jpg"]
    assert [open_picture(run.folder / path).getpixel((0, 0))[0] for path in run.cases[1].sources] == [0, 50, 100]


def test_cases_or_ratings_weigh_alike_and_a_lacking_rating_is_the_worst(tmp_path):
    run = paint(plan(tmp_path / "run", "kris", write_kris(tmp_path / "data", ROWS)))
    with pytest.raises(ValueError, match="Run its official scorer first"):
        figures(run)
    scores = figures(rate(run, lambda case: [5, 5, 5, 5] if case.id == "physics/1" else [1, 2, 3]))
    assert scores["official"]["overall"] == (100 + 25) / 2
    assert scores["official_pooled"]["overall"] == pytest.approx((400 + 75) / 7)

    with pytest.raises(ValueError, match=r"For physics/1, its metrics\.json lacks quality_score"):
        figures(rate(run, lambda case: [5, 10, 5, None]))
    assert Scores.load(run).metrics["official"].tallies["physics/1"].figure == 50
