import json
import shutil
from functools import partial
from unittest import mock

import pytest
import torch
from PIL import Image

from physicedit_diffusers.critic import Critic
from physicedit_diffusers.evaluation.editor import Editor
from physicedit_diffusers.evaluation.generation import generate
from physicedit_diffusers.evaluation.pixels import open_picture
from physicedit_diffusers.evaluation.run import Record, Run, Setup
from physicedit_diffusers.processes import Place
from tests.chat_server import ChatServer, Fault
from tests.evaluation.stand_ins import command, encoded, figures, picture, write_dataset, write_file, write_kris


@pytest.fixture
def run_on(tmp_path, pipe, small_base, small_checkpoint, dataset):
    """Generates with the shared pipeline."""

    def run(name, limit=None, load=lambda: pipe, critic=None, **settings):
        values = {"benchmark": "dataset", "data": str(dataset), "steps": 2, "reasoning": False} | settings
        setup = Setup(base=str(small_base), checkpoint=str(small_checkpoint), **values)
        return generate(tmp_path / name, setup, limit, load=load, critic=critic), Run(tmp_path / name)

    return run


def images(run):
    return {case.id: run.image(case).read_bytes() for case in run.cases}


def test_generate_score_and_report_from_the_command_line(tmp_path, picabench, small_base, small_checkpoint):
    ours, plain, page = tmp_path / "ours", tmp_path / "plain", tmp_path / "page.html"
    common = ["generate", "picabench", "--data", picabench, "--base", small_base, "--steps", 1]
    write_file(tmp_path / "repo/earlier.safetensors", b"another")
    shutil.copy(small_checkpoint, tmp_path / "repo/last.safetensors")
    chosen = ["--checkpoint", tmp_path / "repo", "--weight-name", "last.safetensors"]
    assert "Made 3 images" in command(*common, "-o", ours, *chosen)
    command(*common, "-o", plain, "--plain")
    for folder, has_reasoning in ((ours, True), (plain, False)):
        run = Run(folder)
        assert [bool(run.record(case).reasoning) for case in run.cases] == [has_reasoning] * 3
        assert run.setup.transition_queries == ("checkpoint" in run.manifest.weights) == has_reasoning

    with ChatServer(lambda request: {"observation": "Noise.", "answer": "Yes"}) as judge:
        printed = command("score", plain, ours, "--judge", "stand-in", "--judge-url", judge.url)
    assert len(judge.requests) == 12
    assert "61.11" in printed
    command("report", plain, ours, "-o", page)
    assert len(list(tmp_path.glob("page_files/*.jpeg"))) == 1 + 6


def test_images_depend_on_neither_limit_nor_processes_nor_interruptions(run_on, monkeypatch):
    _, whole = run_on("whole")
    assert len(set(images(whole).values())) == 4  # the sources are equal, so only the seeds set some apart

    _, run = run_on("parts", limit=2)
    assert {case.groups[0] for case in run.cases} == {"thermal", "optical"}
    run.image(run.cases[0]).write_bytes(images(run)[run.cases[0].id][:200])
    made = 0
    for rank in (2, 0, 1):
        monkeypatch.setattr("physicedit_diffusers.evaluation.generation.join_processes", partial(Place, rank, 3))
        outcome, run = run_on("parts")
        made += outcome.made
    assert (made, images(run)) == (3, images(whole))


def test_a_process_stops_if_another_took_its_run_unseen(run_on, pipe, tmp_path):
    def load():
        path = tmp_path / "run/run.json"
        path.write_text(path.read_text().replace('"seed": 42', '"seed": 1'))
        return pipe

    with pytest.raises(FileExistsError, match="Another `generate` has taken"):
        run_on("run", load=load)
    assert not (tmp_path / "run/images").exists()


def wants_puddles(request):
    if request.schema == "Expectations":
        return {"principles": [{"id": "a", "instruction": "There is a puddle."}]}
    result = "supported" if "A puddle forms." in request.text else "contradicted"
    checks = [{"id": name, "result": result, "comment": "Seen."} for name in ("p1", "nothing_else")]
    return {"rule_checks": checks, "reasoning": "A puddle forms."}


def test_a_critic_that_fails_loses_no_edit_and_a_rerun_checks_and_improves_it(run_on, pipe):
    with ChatServer(lambda request: Fault("400")) as server:
        outcome, run = run_on("run", limit=1, critic=Critic("critic", server.url))
    (case,), first = run.cases, images(run)
    assert (outcome.made, list(outcome.unchecked), run.record(case).review["status"]) == (1, [case.id], "unchecked")

    passes = []
    with ChatServer(wants_puddles) as server, pipe.transformer.register_forward_hook(lambda *_: passes.append(1)):
        outcome, run = run_on("run", limit=1, critic=Critic("critic", server.url))
        run_on("run", limit=1, critic=Critic("critic", server.url), load=lambda: pytest.fail("It passed already."))
    record = run.record(case)
    assert (record.review["status"], record.review["attempts"], record.reasoning) == ("passed", 2, "A puddle forms.")
    assert (outcome.unchecked, len(passes), len(server.requests)) == ({}, 2 * 2, 3)
    assert images(run) != first
    with pytest.raises(ValueError, match="made with critic critic, not None"):
        run_on("run", limit=1)


def test_a_finished_run_loads_no_model(run_on):
    run_on("run", limit=1)
    outcome, _ = run_on("run", limit=1, load=lambda: pytest.fail("The model was loaded."))
    assert (outcome.made, outcome.found) == (0, 1)


def test_the_record_is_enough_to_repeat_an_edit(run_on, pipe):
    _, run = run_on("run", limit=1, reasoning=True, guidance=2)
    (case,) = run.cases
    record = run.record(case)
    again = pipe(
        picture(),
        case.instruction,
        reasoning=record.reasoning,
        num_inference_steps=2,
        true_cfg_scale=2,
        generator=torch.Generator().manual_seed(record.seed),
    )
    assert again.images[0].tobytes() == open_picture(run.image(case)).tobytes()


def test_each_switch_changes_the_image(run_on):
    switches = [{}, {"reasoning": True}, {"transition_queries": False}, {"recurrent_queries": True}, {"seed": 1}]
    switches += [{"steps": 3}, {"guidance": 1}, {"wrong_instruction": True}]
    results = [images(run_on(str(number), limit=1, **switch)[1]) for number, switch in enumerate(switches)]
    assert len({result["ice/1"] for result in results}) == len(switches)


@pytest.mark.parametrize("reasoning", [False, True])
def test_wrong_features_change_only_the_queries(run_on, tmp_path, pipe, reasoning):
    """The donor asks for the same on the same photo, unless its instruction is swapped."""
    options = {"limit": 1, "reasoning": reasoning}
    (_, own), (_, twin) = run_on("own", **options), run_on("twin", wrong_features=True, **options)
    assert images(twin) == images(own)
    (case,) = twin.cases
    assert twin.record(case).reasoning == own.record(case).reasoning
    case.donor.instruction = "Burn it down"
    Editor(twin, pipe).make(case)
    assert images(twin) != images(own)


def test_fast_without_reuse_equals_exact(tmp_path, dataset, small_base, small_checkpoint, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    common = ["generate", "dataset", "--data", dataset, "--base", small_base, "--checkpoint", small_checkpoint]
    common += ["--limit", 1, "--steps", 10, "--no-reasoning"]
    off = [f"--reuse={each}" for each in ("step_threshold=0", "source_interval=1", "guidance_interval=1")]
    for name, options in {"exact": ["exact"], "fast": ["fast"], "off": ["fast", *off]}.items():
        command(*common, "-o", tmp_path / name, "--speed", *options)
    fast, off = (figures(Run(tmp_path / name), "--against", tmp_path / "exact") for name in ("fast", "off"))
    assert fast["closeness"]["overall"] < off["closeness"]["overall"] == 100
    with pytest.raises(ValueError, match="no setting `threshold`, only: step_threshold"):
        command(*common, "-o", tmp_path / "typo", "--speed", "fast", "--reuse", "threshold=1")


def test_faulty_cases_are_named_and_the_others_still_run(tmp_path, run_on):
    rows = [{"type": "physics", "id": name, "ori_img": f"{name}.jpg", "ins_en": "Go"} for name in "1234"]
    rows.append({"type": "temporal_prediction", "id": "1", "ori_img": ["a.jpg", "b.jpg", "c.jpg"], "ins_en": "Next"})
    data = write_kris(tmp_path / "kris", rows)
    shutil.move(data / "physics/1.jpg", tmp_path)
    write_file(data / "physics/2.jpg", encoded(picture(), "JPEG")[:-20])
    write_file(data / "physics/3.jpg", encoded(picture(size=(400, 4))))

    outcome, run = run_on("run", benchmark="kris", data=str(data))
    assert (outcome.made, sorted(outcome.faults)) == (2, ["physics/1", "physics/2", "physics/3"])
    assert "too narrow" in run.record(run.cases[2]).fault
    assert Image.open(run.folder / "temporal_prediction/1.jpg").format == "JPEG"

    shutil.move(tmp_path / "1.jpg", data / "physics")
    outcome, _ = run_on("run", benchmark="kris", data=str(data))
    assert (outcome.made, outcome.found, len(outcome.faults)) == (1, 2, 2)


def test_odd_ids_stay_inside_the_run(tmp_path, run_on):
    data = write_dataset(tmp_path / "data", ids=("../../up", "é" * 300, "a", "A"))
    _, run = run_on("run", data=str(data), steps=1)
    assert len({path.name.lower() for path in (run.folder / "images").iterdir()}) == 4
    assert {json.loads(path.read_bytes())["id"] for path in run.folder.glob("records/*")} == set(images(run))


def test_a_run_records_the_models_form_and_never_mixes_two(run_on, load_pipe):
    _, run = run_on("run", limit=1)
    assert run.record(run.cases[0]).form == "float32"
    small = load_pipe()
    small.optimize("int8", compile=False)
    with pytest.raises(ValueError, match="in float32, and here it is in float32, int8 transformer"):
        run_on("run", load=lambda: small)


@pytest.mark.parametrize("settings", [{}, {"keep_detail": True}])
def test_the_models_own_pixels_are_scored_unless_asked(run_on, pipe, settings):
    watched = mock.Mock(wraps=pipe, **{name: getattr(pipe, name) for name in ("transformer", "text_encoder", "reuse")})
    watched._execution_device = pipe._execution_device
    run_on("run", limit=1, load=lambda: watched, **settings)
    assert watched.call_args.kwargs["keep_detail"] == bool(settings)


def test_a_record_that_noted_fasts_reuse_has_the_plain_form():
    stored = '{"id": "a", "seed": 1, "form": "bfloat16, int8 transformer, no reuse of the source"}'
    assert Record.model_validate_json(stored).form == "bfloat16, int8 transformer"
