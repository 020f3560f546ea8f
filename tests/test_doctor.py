from unittest import mock

import pytest

from tests.command_line import run
from tests.simulated_gpu import simulated_gpu


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))


@pytest.mark.parametrize(
    ("card", "code", "words"),
    [(12, 0, "compact 8-bit model; 25 of 60 blocks"), (80, 0, "unchanged model"), (6, 1, "Recipe: none")],
)
def test_a_described_machine_gets_advice_without_the_hub(card, code, words):
    result = run("doctor", "--gpu-memory", card, "--ram", 32)
    assert result.code == code
    assert words in result.out
    assert "Trials" not in result.out


def test_the_trials_pass_on_a_sound_gpu(small_base, small_checkpoint):
    with simulated_gpu(capability=(8, 9)), mock.patch("physicedit_diffusers.doctor.STEPS", 3):
        result = run("doctor", "--base", small_base, "--checkpoint", small_checkpoint)
    assert (result.code, result.out.count(" ok, ")) == (0, 7), result.out


def test_a_wrong_or_failing_kernel_is_reported_and_the_rest_go_on(monkeypatch):
    trials = {"wrong": lambda: (12.0, []), "broken": lambda: 1 / 0, "sound": lambda: (50.0, [])}
    monkeypatch.setattr("physicedit_diffusers.doctor.trials", lambda _: trials)
    with simulated_gpu():
        result = run("doctor")
    assert result.code == 1
    assert all(words in result.out for words in ("WRONG, 12 dB", "FAILED: ZeroDivisionError", "ok, 50 dB"))
