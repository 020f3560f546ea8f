"""What a Hugging Face Space's `app.py` runs."""

import math
from collections.abc import Callable
from pathlib import Path

import torch

from ..editing.hub.locating import read_checkpoint
from ..editing.pipeline import PhysicEditPipeline
from ..editing.speed.fused import is_optimized
from ..fitting.defaults import DEFAULT_BASE
from ..fitting.files import find_model
from .desk import Offer
from .editor import Editor, Stream
from .jobs import Job
from .lightning import load_lightning
from .model import MODEL_FILE, Model
from .server import serve

QUOTA_RATE = 2  # the whole card counts double, and half of it cannot hold the base
REASONING_TOKENS = 280
# Estimates for ZeroGPU's RTX Pro 6000, taken as 1.5 times slower than what others report of an H200.
SECONDS_OF_SETUP = 6
SECONDS_A_TOKEN = 0.025
SECONDS_A_PASS = 0.75
SECONDS_A_MEGAPIXEL = 0.05  # of the photo, to read it and to carry the edit back
REFERENCE_FACTOR = 1.7  # by its further tokens
# `fast` is booked for this many steps, or this share of them. On the small model it computes fewer.
FAST_STEPS, FAST_SHARE = 16, 0.4


def gpu_seconds(job: Job) -> int:
    """What one edit books."""
    options = job.options
    steps = min(options.steps, max(FAST_STEPS, FAST_SHARE * options.steps)) if options.fast else options.steps
    passes = steps * (2 if options.guidance > 1 else 1) * (REFERENCE_FACTOR if job.reference else 1)
    tokens = 0 if options.reasoning or options.plain else REASONING_TOKENS
    megapixels = math.prod(job.photo.size) / 1e6
    work = tokens * SECONDS_A_TOKEN + passes * SECONDS_A_PASS + megapixels * SECONDS_A_MEGAPIXEL
    return math.ceil(SECONDS_OF_SETUP + work)


def run_space(folder: Path, gpu: Callable[..., Stream], is_zero_gpu: bool) -> None:
    """Serve the folder's model. `gpu` is `spaces.GPU`."""
    model = Model.load(folder / MODEL_FILE)
    if model.sandbox or not is_zero_gpu:
        gpu(lambda: None)  # ZeroGPU, the hardware of a free account, stops a Space that has no function for it
        return serve(model.pipeline(), model, host=None)

    pipeline = _load_for_zero_gpu(model)
    stream = gpu(Editor(pipeline, REASONING_TOKENS).stream, duration=gpu_seconds, size="xlarge")
    offer = Offer(fast=True, quota_seconds=lambda job: QUOTA_RATE * gpu_seconds(job))
    return serve(pipeline, model, offer, stream, host=None)


def _load_for_zero_gpu(model: Model) -> PhysicEditPipeline:
    """No GPU can be measured yet: ZeroGPU records the move, and attaches one for each edit."""
    files = find_model(model.base, model.checkpoint, model.weight_name)
    pipeline = PhysicEditPipeline.from_pretrained(files.base.name, dtype=torch.bfloat16)
    if not files.is_compact:
        pipeline.load_physicedit(read_checkpoint(model.checkpoint, model.weight_name))
    if files.base.name == DEFAULT_BASE and not is_optimized(pipeline.transformer):
        load_lightning(pipeline)
    return pipeline.to("cuda")
