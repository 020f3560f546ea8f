import pytest
import torch

from physicedit_diffusers.fitting import machine
from physicedit_diffusers.fitting.machine import Machine


@pytest.mark.parametrize(
    ("own", "limits"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/slurm/job/step", {"slurm/job/memory.max": "1000", "slurm/job/step/memory.max": "max"}),
        ("5:cpu:/other\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "1000", "cpu/other/memory.max": "1"}),
    ],
)
def test_a_containers_or_a_jobs_limit_is_the_ram(tmp_path, monkeypatch, own, limits):
    for name, text in (limits | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert Machine.detect("cpu").ram == 1000


def test_slurm_may_state_its_limit_alone(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert Machine.detect("cpu").ram == 100 * 2**20


def test_a_gpu_that_torch_cannot_use_is_named(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA GeForce RTX 3090, 470.57'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    assert "RTX 3090 with driver 470.57 cannot be used" in Machine.detect().gpu_fault
    assert Machine.detect("cpu").gpu_fault is None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert Machine.detect().gpu_fault is None
