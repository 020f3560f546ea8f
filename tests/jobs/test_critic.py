import json
from pathlib import Path

import pytest
from PIL import Image

from physicedit_diffusers import Critic
from physicedit_diffusers.critic import Attempt
from physicedit_diffusers.jobs.results import read_record
from tests.chat_server import ChatServer, Fault
from tests.small_models import edit, photo

PRINCIPLES = {"principles": [{"id": name, "instruction": f"The {name} is right."} for name in ("shadow", "puddle")]}
# By the reasoning that an attempt was made with: how many principles it breaks, and the critic's advice.
SCRIPT = {
    "first": (2, "better"),
    "better": (1, "worse"),
    "worse": (3, "right"),
    "right": (0, ""),
    "stuck": (1, "stuck"),
}


def answer(request):
    if request.schema == "Expectations":
        return PRINCIPLES
    brief = json.loads(next(line for line in request.text.splitlines() if line.startswith('{"instruction"')))
    broken, advice = SCRIPT[brief["reasoning"]]
    verdicts = ["contradicted"] * broken + ["supported"] * 3
    checks = [
        {"id": principle["id"], "result": verdict, "comment": "\x1b[2J</physicedit:Record> 灯" * 50}
        for principle, verdict in zip(brief["principles"], verdicts, strict=False)
    ]
    return {"rule_checks": checks, "reasoning": advice}


@pytest.fixture
def server():
    with ChatServer(answer) as server:
        yield server


@pytest.mark.parametrize(
    ("start", "attempts", "tried", "best", "status"),
    [
        ("right", 3, [], "right", "passed"),
        ("first", 1, [], "first", "failed"),
        ("first", 3, ["better", "worse"], "better", "failed"),
        ("first", 9, ["better", "worse", "right"], "right", "passed"),
        ("stuck", 3, [], "stuck", "failed"),
    ],
)
def test_the_best_attempt_comes_back(server, start, attempts, tried, best, status):
    asked = []
    result = Critic("critic", server.url, attempts).refine(
        [photo()], "Melt", Attempt(photo(), start), lambda text: asked.append(text) or Attempt(photo(), text)
    )
    assert (asked, result.reasoning, result.review.status, result.review.attempts) == (
        tried,
        best,
        status,
        len(tried) + 1,
    )
    assert [check.id for check in result.review.checks] == ["p1", "p2", "nothing_else"]


def test_from_python_the_result_is_the_pipelines_with_the_new_reasoning(server, pipe, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    photo().resize((3000, 2000)).save(tmp_path / "a.jpg", xmp=b"secret place")
    options = {"num_inference_steps": 3, "width": 96}
    best = Critic("critic", server.url).edit(pipe, tmp_path / "a.jpg", "Melt it", reasoning="worse", **options)
    (expected,) = edit(pipe, image=tmp_path / "a.jpg", reasoning="right", output_type="pil", **options)
    assert best.image.tobytes() == expected.tobytes()
    sent = server.requests[0].images[0]
    assert (sent.width, sent.info.get("xmp")) == (1024, None)
    assert "sk-for" not in server.requests[0].authorization


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("name", ["o.png", "o.jpg"])
def test_a_failing_critic_loses_no_edit_and_a_rerun_goes_on(command, edits, server, name):
    def check(*options):
        return command(
            "a.png", "Melt", "-o", name, "--reasoning", "first", "--critic", "c", "--critic-url", server.url, *options
        )

    photo().save("a.png")
    server.answer = lambda request: Fault("401")
    assert (check().code, read_record(Path(name))["review"]["status"]) == (1, "unchecked")
    first = Image.open(name).tobytes()

    server.answer = answer
    done = check("--attempts", 1)
    assert (done.code, len(edits), Image.open(name).tobytes()) == (0, 1, first)
    assert "contradicted: The shadow is right." in done.err
    assert "\x1b" not in done.err

    check("--attempts", 4)
    record, requests = read_record(Path(name)), len(server.requests)
    assert (record["reasoning"], record["review"]["status"], len(edits)) == ("right", "passed", 4)
    assert Image.open(name).tobytes() != first
    assert "1 already finished" in check("--attempts", 5).err
    assert (len(edits), len(server.requests), len(list(Path().iterdir()))) == (4, requests, 2)


@pytest.mark.usefixtures("here")
def test_a_critic_that_comes_later_keeps_what_was_delivered(command, edits, server):
    Path("jobs.csv").write_text("image,reasoning,output\na.png,right,good.png\na.png,worse,bad.png\n")
    photo().save("a.png")
    command("jobs.csv", "Melt", "-o", "out")
    delivered = Path("out/bad.png").read_bytes()
    assert "need a --critic" in command("jobs.csv", "Melt", "-o", "out", "--critic-url", server.url).err
    assert not server.requests
    assert command("jobs.csv", "Melt", "-o", "out", "--critic", "c", "--critic-url", server.url).code == 0
    assert [path.read_bytes() for path in Path("out").glob("*.first.*")] == [delivered]
    assert [read_record(Path("out", name))["review"]["attempts"] for name in ("good.png", "bad.png")] == [1, 2]
    assert len(edits) == 3
