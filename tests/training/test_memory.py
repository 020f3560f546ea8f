import sys

import psutil
import pytest
import torch

from physicedit_diffusers.fitting.machine import GB, Machine
from physicedit_diffusers.training.memory import check_memory
from physicedit_diffusers.training.model import load_base
from physicedit_diffusers.training.run import train
from physicedit_diffusers.training.trainer import Trainer

QWEN = {"transformer": 40.9 * GB, "text_encoder": 16.6 * GB, "vae": 0.25 * GB}


def test_a_card_that_is_too_small_is_told_what_would_fit(configure):
    def check(gigabytes, shards=1, **changes):
        config = configure(**{"rank": 128, "precision": "bf16", "optimizer_bits": 8} | changes)
        check_memory(config, QWEN, shards, Machine(torch.device("cuda"), 64 * GB, gigabytes * GB))

    check(80)
    check(22, quantize=True, rank=8)
    check(40, shards=4, optimizer_bits=32)
    with pytest.raises(ValueError, match=r"needs about 71 GB on cuda, which has 24 GB. A GPU with 21 GB.*24gb.yaml"):
        check(24)


def test_running_out_of_memory_names_the_remedies(configure, monkeypatch):
    def step(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Trainer, "step", step)
    with pytest.raises(ValueError, match="Lower `batch_size`"):
        train(configure())


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's memory maps")
def test_no_process_copies_the_base_into_host_memory(configure):
    pipe = load_base(configure(), torch.float32)
    files = [entry for entry in psutil.Process().memory_maps(grouped=False) if entry.path.endswith(".safetensors")]
    ranges = [range(*(int(end, 16) for end in entry.addr.split("-"))) for entry in files]
    for model in (pipe.transformer, pipe.text_encoder, pipe.vae):
        assert all(any(weight.data_ptr() in mapped for mapped in ranges) for weight in model.parameters())
