import pytest
import torch
from diffusers import AutoencoderKLQwenImage

from physicedit_diffusers.editing.qwen.autoencoder import Autoencoder, pack, unpack
from tests.small_models import relative_error, seeded


@pytest.mark.parametrize("tiled", [False, True])
@torch.no_grad()
def test_frames_match_the_stock_vae(load_pipe, small_base, tiled):
    ours, stock = load_pipe().vae, AutoencoderKLQwenImage.from_pretrained(small_base / "vae")
    for vae in (ours, stock) if tiled else ():
        vae.enable_tiling(32, 32, 24, 24)
    pixels = torch.rand(2, 3, 48, 80, generator=seeded()) * 2 - 1
    mean, deviation = torch.tensor([stock.config.latents_mean, stock.config.latents_std])[..., None, None]
    planes = stock.encode(pixels[:, :, None]).latent_dist.mode()

    latents = Autoencoder(ours).encode(pixels)

    assert relative_error(unpack(latents, 3) * deviation + mean, planes[:, :, 0]) < 1e-5
    assert torch.equal(pack(unpack(latents, 3)), latents)
    decoded = Autoencoder(ours).decode(latents, (80, 48)).clamp(-1, 1)
    assert relative_error(decoded, stock.decode(planes).sample[:, :, 0].clamp(-1, 1)) < 1e-4
