"""One of several processes that train together: `python process.py RECIPE...`. A recipe named `fsdp*` is sharded."""

import os
import sys
from pathlib import Path

import torch
from accelerate import DistributedType, FullyShardedDataParallelPlugin, PartialState
from accelerate.state import AcceleratorState
from torch.distributed.fsdp import FSDPModule

from physicedit_diffusers.training import run, trainer
from physicedit_diffusers.training.config import TrainConfig


def start_sharded(config):
    """accelerate turns FSDP on only for GPUs, though it works on CPUs."""
    accelerator, config = trainer.start_accelerator(config)
    plugin = FullyShardedDataParallelPlugin(
        fsdp_version=2,
        auto_wrap_policy="transformer_based_wrap",
        transformer_cls_names_to_wrap=["QwenImageTransformerBlock"],
    )
    if config.precision == "bf16":
        plugin.set_mixed_precision("bf16")
    accelerator.state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
    accelerator.state.fsdp_plugin = plugin
    return accelerator, config


def checked_advance(self, advance=run.Run.advance):
    assert isinstance(self.pipe.transformer.transformer_blocks[0], FSDPModule) == (
        run.start_accelerator is start_sharded
    )
    return advance(self)


run.Run.advance = checked_advance
recipes = list(map(Path, sys.argv[1:]))
# They meet in a file: on a busy machine, a port that was free can be taken before they have started.
meeting = recipes[0].with_name("meeting").as_uri()
torch.distributed.init_process_group("gloo", meeting, rank=int(os.environ["RANK"]), world_size=2)
for recipe in recipes:
    run.start_accelerator = start_sharded if recipe.name.startswith("fsdp") else trainer.start_accelerator
    assert run.train(TrainConfig.load(recipe))
    AcceleratorState._reset_state(reset_partial_state=True)

# Gloo's threads sometimes abort the interpreter while it shuts down, long after the work is done.
torch.distributed.barrier()
os._exit(0)
