"""The VAE: 128 × 128 pixels to 64 tokens and back."""

from random import Random

import torch
from diffusers import AutoencoderKLQwenImage
from torch.nn import functional

from ...editing.qwen.autoencoder import Autoencoder, to_pixels, unpack
from ..pen import SIDE
from ..props import PROPS
from ..world import Scene
from .loop import fit

CHANNELS = 8
BATCH = 8
CROP = 64  # the VAE is all but local, so a quarter of a picture teaches as much
LATENT_NOISE = 0.1  # of the latents' spread: the decoder learns to forgive the transformer's errors


def train_autoencoder(steps: int) -> AutoencoderKLQwenImage:
    vae = AutoencoderKLQwenImage(
        base_dim=32,
        z_dim=CHANNELS,
        dim_mult=[1, 1, 1, 1],
        num_res_blocks=0,
        temperal_downsample=[False] * 3,
        latents_mean=[0.0] * CHANNELS,
        latents_std=[1.0] * CHANNELS,
    )
    frames = Autoencoder(vae)
    rng = Random("autoencoder")

    @torch.compile
    def loss(pixels: torch.Tensor) -> torch.Tensor:
        latents = frames.encode(pixels)
        # With a bounded size, the latents cannot outgrow the noise.
        excess = (latents.square().mean() - 1).relu()
        restored = frames.decode(latents + LATENT_NOISE * torch.randn_like(latents), (CROP, CROP))
        return functional.smooth_l1_loss(restored, pixels, beta=0.1) + 0.01 * excess

    fit(vae, lambda: loss(_crops(rng, _any_pictures(rng, BATCH))), steps, 3e-3, "VAE")
    latents = unpack(frames.encode(_any_pictures(rng, 256)), SIDE // 16)
    vae.register_to_config(latents_mean=latents.mean((0, 2, 3)).tolist(), latents_std=latents.std((0, 2, 3)).tolist())
    return vae


def _crops(rng: Random, pictures: torch.Tensor) -> torch.Tensor:
    corners = [[rng.randrange(0, SIDE - CROP + 1, 8) for _ in range(2)] for _ in pictures]
    return torch.stack([each[:, y : y + CROP, x : x + CROP] for each, (y, x) in zip(pictures, corners, strict=True)])


def _any_pictures(rng: Random, count: int) -> torch.Tensor:
    scenes = [Scene.random(rng, rng.choice(PROPS)) for _ in range(count)]
    states = [rng.choice((scene.subject.rearranged(rng), scene.subject)) for scene in scenes]
    return to_pixels([scene.with_subject(state).draw() for scene, state in zip(scenes, states, strict=True)])
