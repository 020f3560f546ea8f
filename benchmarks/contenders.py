"""What `edit.py` compares. Each takes the base's parts and returns a pipeline and its call's options."""

import math
from functools import partial, wraps

import torch
from diffusers import FlowMatchEulerDiscreteScheduler, MagCacheConfig, QwenImageEditPlusPipeline
from diffusers.pipelines.qwenimage import pipeline_qwenimage_edit_plus as stock_module
from PIL import Image
from real_shapes import FULL_DEPTH
from schedules import PEER_WARMUP, compute_only, fast_steps, peer_steps

from physicedit_diffusers import PhysicEditPipeline
from physicedit_diffusers.editing.speed.offloading import Placement, place


def stock(parts, checkpoint, job, compiled=False, cache=None, quantization=None):
    """diffusers' pipeline with the same LoRA and token counts. It has no queries, so its pictures differ from ours."""
    pipe = QwenImageEditPlusPipeline(**parts)
    pipe.load_lora_weights(checkpoint.lora)
    stock_module.VAE_IMAGE_SIZE = job.height * job.width  # or it would keep the source at 1024²
    if compiled:
        pipe.fuse_lora()
        pipe.unload_lora_weights()
        if job.device == "cuda" and torch.cuda.get_device_capability()[0] >= 9:
            pipe.transformer.set_attention_backend("_native_cudnn")
    if quantization:
        quantize_blocks(pipe.transformer, quantization)
    for block in pipe.transformer.transformer_blocks:
        forward = torch.compile(block.forward, dynamic=True) if compiled else block.forward
        block.forward = _counted(forward, job.block_passes)
    if cache:
        cache(pipe, job.steps)
    return pipe, {}


def quantize_blocks(transformer, quantization):
    """Apply torchao's `int8` or `fp8` with row scales. The modulation has one input row, so it is skipped."""
    from torchao import quantization as torchao

    configs = {
        "int8": torchao.Int8DynamicActivationInt8WeightConfig,
        "fp8": partial(torchao.Float8DynamicActivationFloat8WeightConfig, granularity=torchao.PerRow()),
    }
    torchao.quantize_(
        transformer.transformer_blocks,
        configs[quantization](),
        lambda layer, name: isinstance(layer, torch.nn.Linear) and "_mod" not in name,
    )


def mag_cache(pipe, steps):
    config = MagCacheConfig(
        max_skip_steps=2, retention_ratio=PEER_WARMUP, num_inference_steps=steps, mag_ratios=[1.0] * steps
    )
    pipe.transformer.enable_cache(config)


def cache_dit(pipe, steps):
    """It runs the first block at every step."""
    import cache_dit

    mask = [int(step in peer_steps(steps)) for step in range(steps)]
    schedule = {"steps_computation_mask": mask, "steps_computation_policy": "static", "max_warmup_steps": 1}
    config = cache_dit.DBCacheConfig(Fn_compute_blocks=1, enable_separate_cfg=True, **schedule)
    cache_dit.enable_cache(pipe, cache_config=config)


def ours(parts, checkpoint, job, preset=None, lightning=False, low_memory=False, third=False, **reuse):
    pipe = PhysicEditPipeline(**parts, transition_adapter=None)
    pipe.load_physicedit(checkpoint)
    if preset:
        if job.base is None:
            compute_only(fast_steps(job.steps, third))
        job.notes += [f"without {lack}" for lack in pipe.optimize(preset, device=job.device, **reuse)]
        if job.base is None and job.depth < FULL_DEPTH:
            _lengthen(pipe.transformer.transformer_blocks[-1])
    for block in pipe.transformer.transformer_blocks:
        name = "advance" if preset else "forward"
        setattr(block, name, _counted(getattr(block, name), job.block_passes))
    if low_memory:
        place(pipe, Placement(streamed_blocks=job.depth // 2), torch.device(job.device))
    options = {"keep_detail": False, "reasoning": False} | ({"mask_image": middle_third(job)} if third else {})
    if not lightning:
        return pipe, options
    # A merged LoRA costs nothing, so the schedule alone gives Lightning's time.
    shift = {"base_shift": math.log(3), "max_shift": math.log(3), "shift_terminal": None}
    pipe.scheduler = FlowMatchEulerDiscreteScheduler.from_config(pipe.scheduler.config, **shift)
    return pipe, options | {"num_inference_steps": 4, "true_cfg_scale": 1.0}


def middle_third(job):
    """Random weights change every token, so a mask sets the region."""
    mask, side = Image.new("L", (job.width, job.height)), 3**-0.5
    left, top = (length * (1 - side) // 32 * 16 for length in mask.size)
    mask.paste(255, tuple(map(round, (left, top, left + job.width * side, top + job.height * side))))
    return mask


def _lengthen(block):
    """The last block's saving is 1% at full depth, and would be far more here. So it computes all, like any other."""
    advance, block.is_last = block.advance, False

    def advance_all(branch, modulation):
        advance(branch, modulation)
        branch.states = [branch.states[1][:, : branch.target_length]]

    block.advance = advance_all


def _counted(function, passes):
    @wraps(function)
    def counted(*args, **kwargs):
        passes.append(1)
        return function(*args, **kwargs)

    return counted


CONTENDERS = {
    "stock": stock,
    "stock-compiled": partial(stock, compiled=True),
    "stock-magcache": partial(stock, compiled=True, cache=mag_cache),
    "stock-magcache-int8": partial(stock, compiled=True, cache=mag_cache, quantization="int8"),
    "stock-magcache-fp8": partial(stock, compiled=True, cache=mag_cache, quantization="fp8"),
    "stock-cache-dit": partial(stock, compiled=True, cache=cache_dit),
    "default": ours,
    "exact": partial(ours, preset="exact"),
    "int8": partial(ours, preset="int8"),
    "fp8": partial(ours, preset="fp8"),
    "fast": partial(ours, preset="fast"),
    "fast-third": partial(ours, preset="fast", third=True),
    "fast-regions": partial(ours, preset="fast", third=True, source_interval=3),
    "lightning": partial(ours, preset="int8", lightning=True),
    "low-memory": partial(ours, preset="int8", low_memory=True),
}
NEED_A_GPU = ("stock-magcache-fp8", "fp8", "low-memory")
