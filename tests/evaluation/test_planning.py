import json
from contextlib import nullcontext

import pytest

from physicedit_diffusers.evaluation.run import Run
from tests.evaluation.stand_ins import command, paint, plan, planning, write_dataset, write_file, write_kris
from tests.hub_server import serve_hub


def kris(folder, instruction="Drop it", **changes):
    return write_kris(folder, [{"type": "physics", "id": "1", "ori_img": "1.jpg", "ins_en": instruction} | changes])


def test_settings_are_fixed_by_the_first_image(tmp_path):
    data, folder = kris(tmp_path / "data"), tmp_path / "run"
    plan(folder, "kris", data, steps=3)
    paint(plan(folder, "kris", data, steps=4))
    with pytest.raises(ValueError, match="made with steps 4, not 3"):
        plan(folder, "kris", data, steps=3)
    assert Run(folder).setup.steps == 4


def test_other_settings_are_refused_while_a_process_works_on_the_run(tmp_path, dataset):
    with planning(tmp_path, "dataset", dataset, seed=1):
        with pytest.raises(ValueError, match="is being made with seed 1, not 2"):
            plan(tmp_path, "dataset", dataset, seed=2)
        assert len(plan(tmp_path, "dataset", dataset, seed=1, limit=1).cases) == 4
    assert Run(tmp_path).setup.seed == 1
    with planning(tmp_path, "dataset", dataset, seed=1, limit=1):
        assert len(plan(tmp_path, "dataset", dataset, seed=1, limit=1).cases) == 1
    write_file(tmp_path / ".locks/killed.seat", b"")
    assert plan(tmp_path, "dataset", dataset, seed=2).setup.seed == 2


def write_model(folder):
    for name in ("model_index.json", "transition_adapter/config.json", "scheduler/scheduler_config.json"):
        write_file(folder / name, {})
    write_file(folder / "pytorch_lora_weights.safetensors", b"trained")
    return folder


@pytest.mark.parametrize("changed", ["pytorch_lora_weights.safetensors", "scheduler/scheduler_config.json"])
def test_a_model_may_move_and_get_a_card_but_not_change(tmp_path, changed):
    data, folder, moved = kris(tmp_path / "data"), tmp_path / "run", tmp_path / "moved"
    paint(plan(folder, "kris", data, checkpoint=str(write_model(tmp_path / "first"))))
    write_file((tmp_path / "first").rename(moved) / "README.md", b"A card")
    plan(folder, "kris", data, checkpoint=str(moved))
    write_file(moved / changed, {"shift": 2})
    with pytest.raises(ValueError, match="made with checkpoint"):
        plan(folder, "kris", data, checkpoint=str(moved))


@pytest.mark.parametrize("version", [1, 2])
def test_a_commit_matters_only_if_it_changes_the_model(tmp_path, version):
    data, folder, model = kris(tmp_path / "data"), tmp_path / "run", write_model(tmp_path / "model")
    with serve_hub(tmp_path / "cache") as hub:
        commit = hub.add("owner/model", model)
        stored = paint(plan(folder, "kris", data, checkpoint="owner/model")).manifest.model_dump()
        if version == 1:
            stored |= {"version": 1, "weights": stored["weights"] | {"checkpoint": commit}}
        for name, outcome in (
            ("README.md", nullcontext()),
            ("model_index.json", pytest.raises(ValueError, match="checkpoint")),
        ):
            write_file(folder / "run.json", stored)
            write_file(model / name, {"changed": True})
            hub.add("owner/model", model)
            with outcome:
                plan(folder, "kris", data, checkpoint="owner/model")
        with pytest.raises(FileNotFoundError, match="owner/absent is no file or folder"):
            plan(folder, "kris", data, checkpoint="owner/absent")


@pytest.mark.parametrize(
    ("change", "message"), [({"instruction": "Lift it"}, "physics/1 has changed"), ({"id": "2"}, "physics/1, which")]
)
def test_changed_data_is_refused(tmp_path, change, message):
    before = paint(plan(tmp_path / "run", "kris", kris(tmp_path / "data"))).cases
    with pytest.raises(ValueError, match=message):
        plan(tmp_path / "run", "kris", kris(tmp_path / "data", **change))
    assert Run(tmp_path / "run").cases == before


def test_a_smaller_limit_loses_no_finished_case(tmp_path, dataset):
    paint(plan(tmp_path, "dataset", dataset, limit=3))
    assert [case.id for case in plan(tmp_path, "dataset", dataset, limit=1).cases] == ["ice/1", "ice/2", "../lamp"]


def test_a_wrong_instruction_comes_from_another_category(tmp_path, dataset):
    cases = plan(tmp_path, "dataset", dataset, wrong_instruction=True).cases
    assert [case.instruction for case in cases] == ["Dim the lamp"] * 2 + ["Melt the ice"] * 2


def test_wrong_features_come_from_the_same_category_whatever_the_limit(tmp_path, dataset):
    cases = plan(tmp_path / "all", "dataset", dataset, wrong_features=True).cases
    by_id = {case.id: case for case in cases}
    assert all(case.donor.id != case.id and by_id[case.donor.id].groups == case.groups for case in cases)
    assert all(case.donor.sources == by_id[case.donor.id].sources for case in cases)
    assert plan(tmp_path / "one", "dataset", dataset, limit=1, wrong_features=True).cases == cases[:1]


def test_an_annotation_cannot_lead_out_of_its_folder(tmp_path):
    with pytest.raises(ValueError, match="leads out"):
        plan(tmp_path / "run", "kris", kris(tmp_path / "data", id="../../1"))
    (case,) = plan(tmp_path / "run", "kris", kris(tmp_path / "data", ori_img="../../private.jpg")).cases
    assert "leads out" in case.fault


def test_bad_folders_are_refused(tmp_path):
    with pytest.raises(ValueError, match="lists a case twice"):
        plan(tmp_path / "run", "dataset", write_dataset(tmp_path / "data", ids=("a", "a")))
    with pytest.raises(ValueError, match="holds other files"):
        plan(tmp_path, "dataset", tmp_path / "data")
    with pytest.raises(FileNotFoundError, match="absent is no file or folder"):
        plan(tmp_path / "run", "dataset", "absent")
    with pytest.raises(ValueError, match="holds no run"):
        Run(tmp_path / "data")


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"version": 4}))
    with pytest.raises(ValueError, match="format version 4"):
        Run(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--plain", "--checkpoint", "mine"], "either --plain or --checkpoint"),
        (["--no-queries", "--recurrent-queries"], "recurrent queries need"),
        (["--prompt-level", "explicit"], "only picabench"),
        (["--reuse", "step_threshold=0"], "only the `fast` preset"),
        (["--speed", "fast", "--reuse", "step_threshold"], "reuse.step_threshold"),
        (["--steps", 0], "`steps`"),
        (["--plain", "--weight-name", "a.safetensors"], "no weight name"),
        (["--attempts", 2], "need a --critic"),
    ],
)
def test_contradictory_options_are_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        command("generate", "kris", "-o", tmp_path, "--data", tmp_path, *options)
