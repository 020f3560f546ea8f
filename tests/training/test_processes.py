"""Runs in processes of their own, which each take seconds to start."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import yaml

from physicedit_diffusers.editing.hub.locating import read_checkpoint
from physicedit_diffusers.training.rows import Position, Rows
from physicedit_diffusers.training.run import train
from tests.training.runs import assert_same, clip, save_rows, saved


def write_recipe(path, config):
    path.write_text(yaml.safe_dump(config.model_dump(mode="json")))
    return str(path)


def test_a_run_killed_with_sigkill_resumes_to_the_same_weights(configure, tmp_path):
    recipe = write_recipe(tmp_path / "recipe.yaml", configure("unused", save_every=1, max_steps=1))
    command = [sys.executable, "-m", "physicedit_diffusers", "train", recipe, "--output", tmp_path / "run"]
    with subprocess.Popen([*command, "--max-steps", "1000", "--seed", "7"]) as process:
        while process.poll() is None and len(list(tmp_path.glob("run/checkpoints/step-*"))) < 2:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL

    steps = int(max(tmp_path.glob("run/checkpoints/step-*")).name.removeprefix("step-")) + 3
    for output in ("run", "unbroken"):
        train(configure(output, max_steps=steps, seed=7))
    assert_same(saved(tmp_path / "run"), saved(tmp_path / "unbroken"))
    assert not list(tmp_path.rglob("*.partial"))


def exit_codes(processes):
    """However long a busy machine takes. A process that fails ends the wait, since the others would wait for it."""
    while None in (codes := [process.poll() for process in processes]) and not any(codes):
        time.sleep(0.05)
    return codes


def test_two_processes_match_one_at_the_same_global_batch(configure, tmp_path):
    """With mixed shapes, so that they make different numbers of passes, and a step in which one has no usable row."""
    rows = [clip(number, (48 if number % 3 == 1 else 32, 32)) for number in range(8)]
    data = {"dataset": str(save_rows(tmp_path / "data", rows)), "max_unusable": 0.25}
    first_share, _ = next(Rows(configure(**data), "train", False).shares(Position(), 4, slice(2)))
    for row in first_share:
        rows[row.number]["keyframes"] = []
    save_rows(tmp_path / "data", rows)

    watched = {"validation": {"every": 3, "rows": 1, "steps": 1, "feature_rows": 4}}
    runs = {
        "ddp": configure("ddp", max_steps=3, **data, **watched),
        "fsdp-start": configure("fsdp", max_steps=1, **data),
        "fsdp-resume": configure("fsdp", max_steps=3, **data, **watched),
        "fsdp-bf16": configure("bf16", max_steps=1, precision="bf16", **watched),
    }
    recipes = [write_recipe(tmp_path / f"{name}.yaml", config) for name, config in runs.items()]
    command = [sys.executable, Path(__file__).with_name("process.py"), *recipes]
    group = os.environ | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "HF_DATASETS_CACHE": str(tmp_path / "arrow")}
    processes = [subprocess.Popen(command, env=group | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    try:
        train(configure("alone", max_steps=3, batch_size=1, accumulation=4, **data))
        assert exit_codes(processes) == [0, 0]
    finally:
        for process in processes:
            process.kill()

    for output in (tmp_path / "ddp", tmp_path / "fsdp"):
        # Adam's steps hardly depend on the gradients' scale; its moments do.
        assert_same(saved(output, "optimizer"), saved(tmp_path / "alone", "optimizer"), 1e-6)
        weights = saved(output)
        for name, expected in saved(tmp_path / "alone").items():
            if "projection.2.bias" not in name:  # it cancels, so its gradient is rounding, which Adam enlarges
                assert (weights[name] - expected).abs().mean() < 2e-5, name
        assert_same(read_checkpoint(output / "model").lora, read_checkpoint(tmp_path / "alone/model").lora, 1e-4)
        assert (output / "skipped.txt").read_text() == (tmp_path / "alone/skipped.txt").read_text()
