"""Counting the bytes of a full-size conversion and edit on the simulated GPU."""

import gc
from unittest import mock

import psutil
import torch

from physicedit_diffusers.editing.hub import compact
from physicedit_diffusers.editing.speed import conversion
from physicedit_diffusers.editing.speed.reuse import Reuse
from physicedit_diffusers.fitting import compacting, loading
from physicedit_diffusers.fitting.anatomy import QWEN, anatomy_of
from physicedit_diffusers.fitting.files import find_model
from physicedit_diffusers.fitting.footprint import BASIS_RANK, Work
from physicedit_diffusers.fitting.machine import GIB, Machine
from physicedit_diffusers.fitting.planner import plan, ram_needed
from tests.full_size import write_zeros
from tests.simulated_gpu import simulated_gpu
from tests.small_models import photo


def widest_basis(transformer, device):
    return torch.zeros(BASIS_RANK, QWEN.width, device=device)


def convert_without_values(model, folder):
    """Returns the peak of the host's bytes."""
    with (
        mock.patch.object(compacting, "write_weights", write_zeros),
        mock.patch.multiple(compact, time_basis=widest_basis, _product_errors=lambda *_: [0], _error=lambda *_: 0),
        simulated_gpu(hollow=True) as gpu,
    ):
        compacting.convert_once(find_model(*model), folder, torch.device("cpu"))
    return gpu.peak["host"]


def count_an_edit(model, compact_model, monkeypatch, card, ram, speed, capability=(8, 6)):
    """Bytes, for a long instruction with generated reasoning and guidance."""
    monkeypatch.setattr("physicedit_diffusers.fitting.files.ModelFiles.compact_folder", lambda _: compact_model)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: mock.Mock(total=ram * GIB))
    monkeypatch.setattr("physicedit_diffusers.fitting.machine.memory_limits", lambda: [])
    monkeypatch.setattr(conversion, "time_basis", widest_basis)
    gc.collect()
    with simulated_gpu(capability, Machine.described(card, ram).gpu_memory, hollow=True) as gpu:
        machine, anatomy, moved = Machine.detect(), anatomy_of(find_model(*model)), []
        work = Work(speed, stores_keys=speed == "fast")
        recipe = plan(machine, anatomy, work)
        pipe = loading.load_pipeline(*model, work, say=lambda _: None)
        call = {
            "keep_detail": False,
            "max_reasoning_tokens": 3,
            "callback_on_step_end": lambda *_: moved.append(gpu.moved["gpu"]),
        }
        if work.stores_keys:  # at the first step
            pipe.reuse = Reuse(source_interval=2)
        pipe(photo((1024, 1024)), "x" * 1200, sigmas=[1, 0.99, 0.5] if speed == "fast" else [1, 0.5], **call)
    return {
        "recipe": str(recipe),
        "peak": gpu.peak["gpu"],
        "promised": recipe.peak,
        "host": gpu.peak["host"],
        "promised ram": ram_needed(machine, anatomy, recipe),
        "returned": gpu.moved["host"],
        "moved a step": moved[1] - moved[0],
        "promised a step": recipe.footprint.streamed(recipe.placement),
    }
