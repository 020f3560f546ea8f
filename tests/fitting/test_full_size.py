"""Edits at 1024² with the full-size model on the simulated GPU, counted against what the planner promised."""

import pytest

from physicedit_diffusers.fitting.anatomy import QWEN, anatomy_of
from physicedit_diffusers.fitting.files import find_model
from physicedit_diffusers.fitting.footprint import compact_bytes
from physicedit_diffusers.fitting.machine import GB
from tests.fitting.counting import convert_without_values, count_an_edit
from tests.full_size import write_full_size


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    base, checkpoint = write_full_size(tmp_path_factory.mktemp("full"))
    return str(base), str(checkpoint)


@pytest.fixture(scope="module")
def compact_model(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("full") / "compact"
    assert convert_without_values(model, folder) < 4 * GB
    return folder


def test_the_known_sizes_are_those_of_the_files(model, compact_model):
    found = anatomy_of(find_model(*model))
    assert vars(found) == pytest.approx(vars(QWEN) | {"checkpoint": found.checkpoint}, rel=0.002)
    size = sum(path.stat().st_size for path in compact_model.rglob("*"))
    assert 0.98 * compact_bytes(QWEN) < size < compact_bytes(QWEN) < 26 * GB


@pytest.mark.parametrize(
    ("card", "ram", "speed", "moves_between_steps"),
    [(12, 32, None, True), (24, 32, "fast", False), (48, 32, None, False)],
)
def test_the_peak_stays_inside_the_promise(model, compact_model, monkeypatch, card, ram, speed, moves_between_steps):
    counts = count_an_edit(model, compact_model, monkeypatch, card, ram, speed)
    assert 0.85 * counts["promised"] < counts["peak"] <= counts["promised"]
    assert counts["host"] <= counts["promised ram"]
    assert counts["returned"] < 0.1 * GB
    assert counts["moved a step"] == pytest.approx(counts["promised a step"], rel=0.01, abs=0.01 * GB)
    assert (counts["moved a step"] > 0.01 * GB) == moves_between_steps
