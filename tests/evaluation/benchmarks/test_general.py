"""RISEBench, ImgEdit-Bench and GEdit-Bench-EN."""

import json
import shutil

import datasets
import pytest
from PIL import Image

from physicedit_diffusers.evaluation.scores import Scores
from tests.evaluation.stand_ins import encoded, figures, paint, picture, plan, write_file, write_table
from tests.hub_server import serve_hub
from tests.shared_files import SHARED, needs_shared

PHOTO = encoded(picture())


def write_imgedit(folder, types):
    rows = {str(key): {"id": "animal/1.jpg", "prompt": "Do it", "edit_type": kind} for key, kind in enumerate(types)}
    write_file(folder / "Benchmark/singleturn/singleturn.json", rows)
    write_file(folder / "Benchmark/singleturn/animal/1.jpg", PHOTO)
    return folder


def reply(*ratings):
    return "Brief reasoning: 2 cats, not 1\r\n" + "\r\n".join(f"Physical & Detail Coherence: {n} " for n in ratings)


def test_rise_from_the_hubs_archive_or_from_folders(tmp_path):
    row = {"index": "causal_reasoning_1", "category": "causal_reasoning", "instruction": "Burst it", "reference": None}
    for folder in ("hub", "unpacked", "unpacked/data"):
        write_file(tmp_path / folder / "datav2_total_w_subtask.json", [row | {"image": "causal_images/1.png"}])
    write_file(tmp_path / "unpacked/data/causal_images/1.png", PHOTO)
    shutil.make_archive(tmp_path / "hub/data", "zip", tmp_path / "unpacked", "data")
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("VisionXLab/RISEBench", tmp_path / "hub", "dataset")
        for data in ("", tmp_path / "unpacked", tmp_path / "unpacked/data"):
            run = plan(tmp_path / "run", "rise", data)
            (case,) = run.cases
            assert (case.image, case.groups) == ("images/causal_reasoning/causal_reasoning_1.png", ("Causal",))
            assert (run.folder / case.sources[0]).read_bytes() == PHOTO
    with pytest.raises(ValueError, match="prints its own totals"):
        figures(paint(run))

    write_file(tmp_path / "hub/data.zip", b"cut short")
    with pytest.raises(ValueError, match=r"data\.zip is damaged"):
        plan(tmp_path / "run", "rise", tmp_path / "hub")


def test_imgedit_fetches_only_its_archive(tmp_path):
    unpacked = write_imgedit(tmp_path / "unpacked", ["add", "compose"])
    write_file(tmp_path / "hub/Singleturn/training.tar", b"terabytes")
    shutil.make_archive(tmp_path / "hub/Benchmark", "tar", unpacked, "Benchmark")
    with serve_hub(tmp_path / "cache") as hub:
        hub.add("sysuyy/ImgEdit", tmp_path / "hub", "dataset")
        cases = plan(tmp_path / "run", "imgedit", "").cases
    assert hub.downloads == ["Benchmark.tar"]
    assert [(case.image, *case.groups, case.fault) for case in cases] == [
        ("0.png", "Add", None),
        ("1.png", "Hybrid", None),
    ]
    assert plan(tmp_path / "run", "imgedit", unpacked / "Benchmark/singleturn").cases == cases


def test_imgedit_weighs_types_alike_and_an_unusable_reply_is_the_worst(tmp_path):
    run = paint(plan(tmp_path / "run", "imgedit", write_imgedit(tmp_path / "data", ["add", "add", "style"])))
    write_file(run.folder / "result.json", {"0": reply(5, 5, 5), "1": reply(5, 2, 2), "2": reply(1, 1, 1)})
    scores = figures(run)
    assert (scores["official"]["overall"], scores["official_pooled"]["overall"]) == (2.5, 3)
    write_file(run.folder / "result.json", {"0": reply(5, 5, 9), "1": {"error": "No luck"}})
    with pytest.raises(ValueError, match="3 of 3 cases lack a judgement"):
        figures(run)
    assert {tally.figure for tally in Scores.load(run).metrics["official"].tallies.values()} == {1}


@needs_shared
def test_imgedits_published_totals_follow_from_its_types(tmp_path):
    for name, totals in json.loads((SHARED / "benchmarks/published_totals.json").read_bytes())[
        "imgedit_type_mean"
    ].items():
        overall = totals.pop("overall")
        types = [*totals, "add", "add"]
        run = paint(plan(tmp_path / name, "imgedit", write_imgedit(tmp_path / "data", types)))
        # A hundred whole ratings can have any mean of two decimals.
        ratings = [[(round(100 * totals[kind]) + n) // 100 for n in range(100)] for kind in types]
        write_file(run.folder / "result.json", {key: reply(*each) for key, each in enumerate(ratings)})
        assert figures(run)["official"]["overall"] == pytest.approx(overall, abs=0.01)


def test_gedit_takes_the_english_cases_and_saves_the_source_that_its_scorer_wants(tmp_path):
    pictures = {"input_image": encoded(picture(size=(32, 16))), "input_image_raw": PHOTO}
    rows = [
        {"key": "k", "task_type": "subject-add", "instruction": text, "instruction_language": language} | pictures
        for text, language in (("加一只猫", "cn"), ("Add a cat", "en"))
    ]
    table = write_table(tmp_path / "table", "train", rows, list(pictures))
    datasets.load_dataset(str(table), split="train").save_to_disk(tmp_path / "saved")
    for data in (table, tmp_path / "saved"):
        run = plan(tmp_path / f"run-{data.name}", "gedit", data)
        (case,) = run.cases
        assert (case.instruction, case.image) == ("Add a cat", "fullset/subject-add/en/k.png")
        assert (run.folder / case.sources[0]).read_bytes() == PHOTO
        assert Image.open(run.folder / "fullset/subject-add/en/k_SRCIMG.png").size == (32, 16)
    with pytest.raises(ValueError, match="lacks this benchmark's columns superficial_prompt"):
        plan(tmp_path / "run", "picabench", tmp_path / "saved")
