import json
import math

import pytest
from PIL import Image

from physicedit_diffusers.evaluation.benchmarks.picabench import OFFICIAL_ANSWERS, kept_region
from physicedit_diffusers.evaluation.scores import Scores
from tests.evaluation.stand_ins import figures, paint, picture, plan, write_file, write_picabench
from tests.hub_server import serve_hub
from tests.shared_files import SHARED, needs_shared


@needs_shared
def test_the_real_rows_reach_the_official_scorer_whole(tmp_path):
    rows = json.loads((SHARED / "benchmarks/picabench_50_rows.json").read_bytes())
    run = plan(tmp_path / "run", "picabench", write_picabench(tmp_path / "data", rows))
    index = json.loads((run.folder / "meta_info.json").read_bytes())
    assert (len(index), sum(len(item["annotated_qa_pairs"]) for item in index)) == (50, 221)
    for row, case, item in zip(rows, run.cases, index, strict=True):
        assert (case.instruction, case.fault) == (row["superficial_prompt"], None)
        for column in ("physics_category", "physics_law", "edit_operation", "annotated_qa_pairs", "edit_area"):
            assert item[column] == row[column]
        size = Image.open(run.folder / item["input_path"]).size
        assert size == (row["input_image_size"]["width"], row["input_image_size"]["height"])
        assert not row["edit_area"] or not kept_region(size, row["edit_area"]).all()


def test_the_default_comes_from_the_hub_and_each_prompt_level_can_be_chosen(tmp_path, picabench):
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("Andrew613/PICABench", picabench, "dataset")
        assert plan(tmp_path / "run", "picabench", "").cases[1].instruction == "Reflection, superficial"
    for level in ("intermediate", "explicit"):
        case = plan(tmp_path / level, "picabench", picabench, prompt_level=level).cases[1]
        assert (case.instruction, case.image) == (f"Reflection, {level}", "images/00001.jpg")


def test_consistency_ignores_the_edit_area_and_skips_a_case_that_is_all_edit_area(tmp_path, picabench):
    def result(case, source):
        return picture(patch=(255, 255, 255)) if case.id == "00000" else picture((110,) * 3, (128, 128))

    scores = figures(paint(plan(tmp_path, "picabench", picabench), result))["consistency"]
    assert scores["Optics/Light Propagation"] > 50
    assert scores["Optics/Reflection"] == pytest.approx(20 * math.log10(25.5), rel=1e-4)
    assert "State" not in scores


def test_the_edges_of_an_edit_area_belong_to_it():
    kept = kept_region((1024, 256), [{"x": 20, "y": 10, "width": 20, "height": 10}])
    assert (~kept).sum() == 11 * 21
    assert not kept[20:41, 10:21].any()
    assert kept_region((10, 10), "unknown").all()


def test_the_official_scorers_answers_come_first(tmp_path, picabench):
    run = paint(plan(tmp_path, "picabench", picabench))
    index = json.loads((run.folder / "meta_info.json").read_bytes())
    for item, answer in zip(index, ("Yes", "No", "Error: all"), strict=True):
        for pair in item["annotated_qa_pairs"]:
            pair |= {"model_answer": answer, "is_correct": answer == pair["answer"], "visualization_path": "crop.jpg"}
    del index[1]["annotated_qa_pairs"][1]["visualization_path"]
    write_file(run.folder / OFFICIAL_ANSWERS, index)
    with pytest.raises(ValueError, match=r"2 of 3 cases lack a judgement.* 00001, the official scorer could not open"):
        figures(run)
    headline = next(iter(Scores.load(run).metrics.values()))
    assert [tally.figure for tally in headline.tallies.values()] == pytest.approx([100, 100 / 3, 0])
