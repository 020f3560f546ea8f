import pytest

from physicedit_diffusers.evaluation.judge import crop
from physicedit_diffusers.evaluation.scores import Scores
from tests.chat_server import ChatServer, Fault
from tests.evaluation.stand_ins import figures, paint, picture, plan, say_yes


def judged(run, server, model="stand-in"):
    return figures(run, "--judge", model, "--judge-url", server.url)


@pytest.fixture
def run(tmp_path, picabench):
    return paint(plan(tmp_path / "run", "picabench", picabench))


def test_accuracy_is_totalled_by_case_and_by_question(run):
    with ChatServer(say_yes) as server:
        scores = judged(run, server)
    assert scores["built_in"]["overall"] == pytest.approx(100 * (1 + 1 / 3 + 1 / 2) / 3)
    assert (scores["built_in_pooled"]["overall"], scores["built_in_pooled"]["Optics"]) == (50, 50)
    assert "not the leaderboard's" in Scores.load(run).metrics["built_in"].note
    for request in server.requests:
        assert [image.size for image in request.images] == [(1024, 186)]
        assert "superficial" not in request.text


def test_a_reply_is_paid_for_once_for_each_model_and_image(run, monkeypatch):
    with ChatServer(say_yes) as server:
        first = judged(run, server)
        assert (judged(run, server), len(server.requests)) == (first, 6)
        paint(run, lambda case, source: picture("red") if case.id == "00002" else None)
        judged(run, server)
        assert len(server.requests) == 8
        judged(run, server, "another")
        assert len(server.requests) == 14
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert figures(run, "--judge", "stand-in")["built_in"] == first["built_in"]


def test_a_failed_request_counts_as_wrong_until_a_rerun_gets_its_answer(run):
    def fail_once(request):
        return Fault("400") if "Light_Propagation" in request.text else say_yes(request)

    with ChatServer(fail_once) as server, pytest.raises(ValueError, match="1 of 3 cases lack a judgement"):
        judged(run, server)
    assert Scores.load(run).metrics["built_in"].tallies["00000"].figure == 0
    with ChatServer(say_yes) as server:
        assert (judged(run, server)["built_in"]["Optics/Light Propagation"], len(server.requests)) == (100, 1)


def test_a_missing_image_is_wrong_in_every_question(run):
    run.image(run.cases[1]).unlink()
    with ChatServer(say_yes) as server, pytest.raises(ValueError, match="1 of 3 cases have no image"):
        judged(run, server)
    assert Scores.load(run).metrics["built_in_pooled"].tallies["00001"] == (0, 3)


def test_the_crop_is_the_box_and_its_margin_at_a_long_side_of_1024():
    image = picture("black", (512, 256), patch=(255, 255, 255))  # the patch comes to cover 32 by 32
    view = crop(image, {"x": 10, "y": 10, "width": 34, "height": 2})
    assert view.size == (1024, 512)
    assert (view.getpixel((450, 450))[0] > 230, view.getpixel((600, 450))[0] < 25) == (True, True)
    assert crop(image, {"x": 1000, "y": 400, "width": 90, "height": 200}).size == (341, 1024)
    assert crop(image, {"x": 2000, "y": 0, "width": 5, "height": 5}).size == (1024, 512)
