"""Skipping steps on a trained model that invents all of its picture, where the sandbox invents next to nothing.

python -m benchmarks.invented_detail

The model is Ho, Jain and Abbeel's DDPM for CIFAR-10, sampled as a flow on the noise levels of a 1024² edit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import typer
from diffusers import CacheMixin, DDPMScheduler, FlowMatchEulerDiscreteScheduler, SeaCacheConfig, UNet2DModel
from diffusers.hooks._helpers import TransformerBlockMetadata, TransformerBlockRegistry

from benchmarks.sandbox_runs import print_head, print_row
from physicedit_diffusers.editing.method.sampling import Trajectory, sample, schedule
from physicedit_diffusers.editing.qwen.autoencoder import pack, unpack
from physicedit_diffusers.editing.qwen.transformer import Denoiser, Setting
from physicedit_diffusers.editing.speed.reuse import NO_REUSE, Reuse, reusing_denoiser
from physicedit_diffusers.sandbox.wiring import SCHEDULE

MODEL = "google/ddpm-cifar10-32"
STEPS, ROWS = 40, 16
SCALE = 2  # gives the pixels a variance near 1, like normalised latents
FIRST_LEVEL = 0.99  # at 1, a prediction of the noise says nothing of the picture

Velocity = Callable[[torch.Tensor, int], torch.Tensor]


@dataclass
class Flow:
    unet: UNet2DModel
    calls: int = 0

    def velocity(self, setting: Setting, latents: torch.Tensor, step: int) -> torch.Tensor:
        """At the model's timestep with the same ratio of noise to signal."""
        self.calls += 1
        noise, signal = setting.sigmas[step], SCALE * (1 - setting.sigmas[step])
        shares = DDPMScheduler().alphas_cumprod.numpy()
        time = np.interp(np.log(noise / signal), np.log((1 - shares) / shares) / 2, np.arange(len(shares)))
        predicted = self.unet(unpack(latents, ROWS) / np.hypot(noise, signal), torch.tensor([time])).sample
        picture = ((latents - noise * pack(predicted)) / signal).clamp(-1, 1)
        return (latents - SCALE * picture) / noise


class WholeModel(torch.nn.Module):
    def forward(self, hidden_states: torch.Tensor, compute: Callable[[], torch.Tensor]) -> torch.Tensor:
        return compute()


class SeaCached(torch.nn.Module, CacheMixin):
    """diffusers' SeaCache around the whole model, whose residual is then the velocity."""

    def __init__(self, threshold: float, most_skipped: int, setting: Setting, velocity: Velocity) -> None:
        super().__init__()
        TransformerBlockRegistry.register(WholeModel, TransformerBlockMetadata(0))
        self.setting, self.velocity, self.transformer_blocks = setting, velocity, torch.nn.ModuleList([WholeModel()])
        options = {"max_consecutive_cached": most_skipped, "retention_steps": 4}
        planes = {"raw_vision_callback": lambda _, inputs, __: list(unpack(inputs[0], ROWS)[:, :, None])}
        self.enable_cache(SeaCacheConfig(threshold, **options, **planes))

    def forward(self, latents: torch.Tensor, step: int) -> torch.Tensor:
        compute = partial(self.velocity, latents, step)
        return self.transformer_blocks[0](hidden_states=torch.zeros_like(latents), compute=compute)

    def denoise(self, latents: torch.Tensor, _: object, step: int) -> torch.Tensor:
        with self.cache_context("edit", step_index=step, sigma=self.setting.sigmas[step], num_inference_steps=STEPS):
            return self(latents, step)


def sea_cache(threshold: float, most_skipped: int, setting: Setting, velocity: Velocity) -> Denoiser:
    return SeaCached(threshold, most_skipped, setting, velocity).denoise


def ours(reuse: Reuse, setting: Setting, velocity: Velocity) -> Denoiser:
    return reusing_denoiser(reuse, setting, lambda latents, _, step, __: [velocity(latents, step)])


def generate(flow: Flow, method: Callable[[Setting, Velocity], Denoiser], steps: int, seed: int) -> torch.Tensor:
    """Pixels with a range of 1."""
    edit = Trajectory(pack(torch.randn(1, 3, 2 * ROWS, 2 * ROWS, generator=torch.manual_seed(seed))), [])
    levels = np.linspace(FIRST_LEVEL, 1 / steps, steps)
    scheduler = schedule(FlowMatchEulerDiscreteScheduler(**SCHEDULE), steps, levels, 4096, edit.latents.device)
    setting = Setting(edit.latents, [(1, ROWS, ROWS)], scheduler.timesteps, scheduler.sigmas.tolist(), 1, True)
    list(sample(edit, method(setting, partial(flow.velocity, setting)), scheduler))
    return edit.latents / SCALE / 2


@torch.no_grad()
def main(pictures: int = 16) -> None:
    unet, plain = UNet2DModel.from_pretrained(MODEL, use_safetensors=True), partial(ours, NO_REUSE)
    methods = {f"fast, {each}": partial(ours, Reuse(each)) for each in (0.03, 0.1, 0.25)}
    methods |= {f"SeaCache, {each}": partial(sea_cache, *each) for each in ((0.25, 2), (0.25, 5), (1, 3))}
    runs = {name: (method, STEPS) for name, method in methods.items()} | {"20 steps": (plain, 20)}

    exact = [generate(Flow(unet), plain, STEPS, seed) for seed in range(pictures)]
    print_head("Method", "Steps computed", "dB", "Worst")
    for name, (method, steps) in runs.items():
        flow = Flow(unet)
        errors = [(generate(flow, method, steps, seed) - each).square().mean() for seed, each in enumerate(exact)]
        decibels = -10 * np.log10(errors)
        print_row(name, f"{flow.calls / pictures / STEPS:.0%}", f"{decibels.mean():.1f}", f"{decibels.min():.1f}")


if __name__ == "__main__":
    typer.run(main)
