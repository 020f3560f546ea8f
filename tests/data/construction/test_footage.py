"""Builds from a folder of clips, through the command line."""

import json
import shutil

import numpy as np
import pytest
from pydantic import Field, create_model

from physicedit_diffusers.data.construction.stages import annotation, verification
from physicedit_diffusers.llm import EndpointError
from tests.chat_server import Fault
from tests.data.clips import write_clip
from tests.data.construction.filming import short_film
from tests.data.construction.models import brief_of, physicist

UP_TO_PACKING = [f"--stage={name}" for name in ("keyframes", "camera", "principles", "verification", "annotation")]


def overriding(schema, reply):
    return lambda request: reply if request.schema == schema else physicist(request)


def test_every_clip_is_kept_or_accounted_for(project):
    original = project.add_clip("Thermal/Melting/day 1/a.mp4")
    project.add_clip("melting/drifts.mp4", move="pan", amount=0.011)  # Melting deforms, so this passes.
    project.add_clip("heating/drifts.mp4", move="pan", amount=0.011)
    project.add_clip("gravity/wrong.mp4")
    project.add_clip("Rust_Growth/b.mp4")
    shutil.copy(original, project.footage / "copy.mp4")
    for name in ("broken.mp4", "._a.mp4", "notes.txt"):
        (project.footage / name).write_text("not a video")

    printed = project.build(transitions={"rust growth": {"domain": "Material", "sub_domain": "corrosion"}})

    lines = map(json.loads, (project.output / "dataset/report.jsonl").read_text().splitlines())
    assert {line["id"]: (line["status"], line["detail"].partition(":")[0]) for line in lines} == {
        "Thermal/Melting/day 1/a.mp4": ("kept", ""),
        "melting/drifts.mp4": ("kept", ""),
        "Rust_Growth/b.mp4": ("kept", ""),
        "heating/drifts.mp4": ("rejected", "camera"),
        "gravity/wrong.mp4": ("rejected", "verification"),
        "copy.mp4": ("rejected", "keyframes"),
        "broken.mp4": ("unreadable", "keyframes"),
    }
    assert project.asked == {"PrinciplePlan": 4, "Critique": 4, "Description": 3}
    assert {len(request.images) for request in project.server.requests} == {8}
    row = project.rows["Rust_Growth/b.mp4"]
    assert (row["domain"], row["sub_domain"], row["transition"]) == ("material", "corrosion", "rust growth")
    assert (row["instruction"], row["verification_score"]) == ("Show rust growth.", pytest.approx(2 / 3))
    assert [principle["verdict"] for principle in row["principles"]] == ["supported", "supported", "unknown"]
    assert "verification 3 1 0 0 0 0 440" in " ".join(printed.split()) and "Packed 3 of 7" in printed
    assert "33% of its principles are supported" in project.page and "0.50% is allowed" in project.page


def test_phone_and_web_formats_give_upright_rows(project):
    frames = [short_film(seed, size=(120, 208)) for seed in range(3)]
    write_clip(
        project.footage / "IMG_0001.MOV",
        [np.rot90(frame).copy() for frame in frames[0]],
        "libx265",
        times=[number**2 * 10 + number for number in range(13)],
        prepare=lambda _, stream: stream.set_display_rotation(-90),
    )
    write_clip(project.footage / "b.webm", frames[1], "libvpx-vp9", options={"cpu-used": "8"})
    write_clip(project.footage / "c.gif", frames[2], "gif", pixels="rgb8")
    project.build()
    rows = project.rows
    for name, clip in zip(["IMG_0001.MOV", "b.webm", "c.gif"], frames, strict=True):
        assert np.abs(np.asarray(rows[name]["target_image"], int) - clip[-1]).mean() < 20
        assert (rows[name]["domain"], rows[name]["transition"]) == ("thermal", "freezing")  # The model's choice.
    assert {image.size for request in project.server.requests for image in request.images} == {(120, 208)}


def test_a_change_redoes_only_what_depends_on_it(project):
    clip = project.add_clip("melting/a.mp4")
    project.add_clip("gravity/b.mp4")
    project.add_clip("heating/c.mp4", move="zoom", amount=0.03)
    project.build(*UP_TO_PACKING)

    def asked_after(**changes):
        project.build(*UP_TO_PACKING, **changes)
        return project.asked

    clip.rename(clip.with_name("renamed.mp4"))
    assert asked_after(principles=project.chat | {"concurrency": 2, "base_url": f"{project.server.url}/moved"}) == {}
    assert asked_after(annotation=project.chat | {"options": {"temperature": 0}}) == {"Description": 1}
    assert asked_after(min_score=0.3) == {"Description": 1}
    assert asked_after(verification=project.chat | {"model": "other"}) == {"Critique": 2}  # It agrees with the first.
    assert asked_after(camera={"max_motion": 0.05}) == {"PrinciplePlan": 1, "Critique": 1, "Description": 1}
    assert asked_after(verification=project.chat) == {"Critique": 1}


@pytest.mark.parametrize(
    "reply",
    [
        Fault("429"),
        Fault("refusal"),
        {"rule_checks": [{"id": "melting_0", "result": "supported"}]},
        {"rule_checks": [{"id": f"melting_{n}", "result": "supported", "evidence_frames": [8]} for n in range(3)]},
    ],
)
def test_a_failed_request_is_no_rejection_and_is_sent_again(project, reply):
    project.add_clip("melting/a.mp4")
    project.server.answer = overriding("Critique", reply)
    with pytest.raises(ValueError, match=r"unfinished.*melting/a\.mp4 is failed at verification"):
        project.build()
    assert "Rejected at" not in project.page
    project.server.answer = physicist
    project.build(*UP_TO_PACKING)
    assert project.asked == {"Critique": 1, "Description": 1} and "Kept:" in project.page


def test_exactly_half_passes_and_only_supported_principles_are_offered(project):
    project.add_clip("gravity/a.mp4")
    project.build(*UP_TO_PACKING, max_principles=2)
    notes = brief_of(project.server.requests[-1])
    assert notes["supported_principles"] == ["Law 0 of gravity."]
    assert notes["excluded_principles"] == ["Law 1 of gravity."]


def test_no_principles_is_no_pass(project):
    project.add_clip("a.mp4")
    project.server.answer = overriding("PrinciplePlan", {"transition_name": "none", "principles": []})
    with pytest.raises(ValueError, match="No clip was kept"):
        project.build(min_score=0)
    assert project.asked == {"PrinciplePlan": 1} and "no principle" in project.page


def test_stages_run_one_at_a_time_and_a_dry_run_counts_what_is_left(project):
    project.add_clip("a.mp4")
    project.add_clip("b.mp4", move="roll", amount=0.05)
    assert "0 videos and at most 6 requests" in project.build("--dry-run")
    assert not project.output.exists()
    project.build("--stage=keyframes", "--stage=camera")
    assert not project.asked and "at most 3 requests" in project.build("--dry-run")
    project.build("--stage=principles")
    assert project.asked == {"PrinciplePlan": 1} and "at most 2 requests" in project.build("--dry-run")
    with pytest.raises(ValueError, match="no stage `videos`"):
        project.build("--stage=videos")


def test_a_missing_key_stops_the_run_before_any_work_and_a_given_one_reaches_no_file(project, monkeypatch):
    project.add_clip("a.mp4")
    project.add_clip("melting/b.mp4")
    with pytest.raises(EndpointError, match="WRITER_KEY"):
        project.build(annotation=project.chat | {"api_key_env": "WRITER_KEY"})
    assert not project.output.exists()
    monkeypatch.setenv("WRITER_KEY", "sk-test-0123456789")
    project.server.faults = iter([None] * 4 + ["500"])
    with pytest.raises(ValueError, match=r"No luck for Bearer \[key\]"):
        project.build()
    assert len(project.rows) == 1 and "127.0.0.1" not in (project.output / "dataset/report.jsonl").read_text()
    assert not any(b"sk-test" in path.read_bytes() for path in project.output.rglob("*") if path.is_file())


def test_a_new_wording_or_schema_is_asked_again(project, monkeypatch):
    project.add_clip("a.mp4")
    project.build(*UP_TO_PACKING)
    monkeypatch.setattr(annotation, "REQUEST", f"{annotation.REQUEST} Be brief.")
    checks = (list[verification.RuleCheck], Field(description="In order."))
    monkeypatch.setattr(verification.Verification, "record", create_model("Critique", rule_checks=checks))
    project.build(*UP_TO_PACKING)
    assert project.asked == {"Critique": 1, "Description": 1}
    monkeypatch.undo()
    project.build(*UP_TO_PACKING)
    assert not project.asked


def test_replies_of_an_earlier_model_can_stand(project):
    project.add_clip("a.mp4")
    project.build(*UP_TO_PACKING)
    project.add_clip("b.mp4")
    project.build(annotation=project.chat | {"model": "heir"}, earlier_models=["physicist"])
    assert project.asked == {"PrinciplePlan": 1, "Critique": 1, "Description": 1}
    assert "`heir` and `physicist` wrote" in (project.output / "dataset/README.md").read_text("utf-8")


def test_a_stray_copy_never_displaces_the_original(project):
    original = project.add_clip("melting/clip.mp4")
    for name in ("a.mp4", "melting/clip (1).mp4"):
        shutil.copy(original, project.footage / name)
    project.build()
    assert list(project.splits) == ["melting/clip.mp4"]
    (project.footage / "cooling").mkdir()
    shutil.copy(original, project.footage / "cooling/a.mp4")
    project.build()
    assert list(project.splits) == ["melting/clip.mp4"] and not project.asked


def test_damaged_work_is_redone_or_named_and_a_newer_format_is_refused(project):
    project.add_clip("a.mp4")
    project.build(*UP_TO_PACKING)
    next(project.output.glob("work/verification/*.json")).write_text("")
    for cut in (*project.output.glob("work/keyframes/*.zip"), *project.output.glob("work/usage/*")):
        cut.write_bytes(cut.read_bytes()[:20])
    project.build(*UP_TO_PACKING)
    assert project.asked == {"Critique": 1}

    reply = next(project.output.glob("work/verification/*.json"))
    whole = reply.read_text()
    for typed in (whole[:-1], whole.replace("Freezing_0", "Frezing_0"), whole.replace('"unknown"', '"suported"')):
        reply.write_text(typed)
        with pytest.raises(ValueError, match=f"{reply.name} cannot be used"):
            project.build(*UP_TO_PACKING)
        assert reply.read_text() == typed and not project.asked

    for marker, message in {'{"ver': r"format\.json cannot be used", '{"version": 3}': "version 3.*Upgrade"}.items():
        (project.output / "work/format.json").write_text(marker)
        with pytest.raises(ValueError, match=message):
            project.build()
