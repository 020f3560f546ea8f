"""Counts the floating-point operations of the transformer's blocks: python benchmarks/flops.py"""

import math

import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from schedules import compute_only, fast_steps, peer_steps

from physicedit_diffusers.editing.method.sampling import schedule
from physicedit_diffusers.editing.qwen.transformer import Setting
from physicedit_diffusers.editing.speed.reuse import NO_REUSE, Reuse, reusing_denoiser
from physicedit_diffusers.sandbox.wiring import SCHEDULE

WIDTH = 3072
TEXT_TOKENS = (550, 280)


def block_flops(inputs, outputs, keys):
    """`inputs` tokens are projected, and `outputs` of them attend to `keys` tokens and go through the MLP."""
    return 2 * WIDTH**2 * (3 * inputs + 9 * outputs) + 4 * WIDTH * outputs * keys


def plain_flops(depth, steps, target, source):
    """The floor's work: the stock blocks without LoRA, at every step, for both branches."""
    return depth * steps * sum(block_flops(*[text + target + source] * 3) for text in TEXT_TOKENS)


def preset_flops(reuse, depth, steps, target, source, region=None):
    """The work of fused blocks, with the product's own logic deciding what each step computes."""
    total, side, latents = 0, math.isqrt(target), torch.ones(1, target, 4)

    def run(latents, conditions, step, plan):
        nonlocal total
        computed = len(plan.region.targets) if plan.region else target
        for text in TEXT_TOKENS[: len(conditions)]:
            keys = text + target + source
            tokens = text + len(plan.region.tokens) if plan.region else keys
            total += (depth - 1) * block_flops(tokens, tokens, keys) + block_flops(tokens, computed, keys)
        return [torch.zeros(1, computed, 4)] * len(conditions)

    scheduler = schedule(FlowMatchEulerDiscreteScheduler(**SCHEDULE), steps, None, target, latents.device)
    grids, sigmas = [(1, side, side)] * 2, scheduler.sigmas.tolist()
    denoise = reusing_denoiser(reuse, Setting(-latents, grids, scheduler.timesteps, sigmas, 4, True, region), run)
    compute_only(fast_steps(steps, third=region is not None))
    for step in range(steps):
        denoise(latents, [None, None], step)
    return total


if __name__ == "__main__":
    shape = (60, 40, 4096, 4096)
    third = torch.nn.functional.pad(torch.ones(37, 37), (13, 14, 13, 14)).flatten().bool()
    plain = plain_flops(*shape)
    rows = {
        "stock": plain,
        "exact, fp8": preset_flops(NO_REUSE, *shape),
        "stock with a cache": plain * len(peer_steps(40)) / 40,
        "fast, whole frame": preset_flops(Reuse(), *shape),
        "fast, a third": preset_flops(Reuse(), *shape, third),
        "with regions": preset_flops(Reuse(source_interval=3), *shape, third),
    }
    for name, flops in rows.items():
        print(f"{name:20} {flops / 1e15:5.2f} PFLOP  {flops / plain:4.0%}")
