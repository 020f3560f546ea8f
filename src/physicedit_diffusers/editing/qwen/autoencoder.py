"""Qwen's video VAE on single frames: pixels to packed latents and back."""

from collections.abc import Sequence

import numpy as np
import torch
from diffusers import AutoencoderKLQwenImage
from diffusers.models.autoencoders.autoencoder_kl_qwenimage import QwenImageCausalConv3d, QwenImageRMS_norm
from PIL import Image
from torch import nn
from torch.nn import functional

from ..compat import convolution_padding, twin, uncompiled
from ..images.sizes import Size
from .layers import rewritten
from .residence import onloaded

PATCH = 2  # latent pixels along the side of a token


class Autoencoder:
    """Computes with the VAE's weights in layers made for one frame. The VAE itself stays as it is."""

    def __init__(self, vae: AutoencoderKLQwenImage) -> None:
        self.vae = uncompiled(vae)
        self.frames: AutoencoderKLQwenImage = rewritten(self.vae, _for_one_frame)

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        """From (batch, 3, height, width) in [-1, 1] to normalised (batch, tokens, channels) means."""
        model = self.frames
        with onloaded(self.vae) as device:
            frame = pixels.to(device, model.dtype)[:, :, None]
            if model.use_tiling:
                moments = model.encode(frame).latent_dist.parameters
            else:  # `encode` would keep a copy of every activation, for a second frame that never comes
                moments = model.quant_conv(model.encoder(frame))
        mean, deviation = self._statistics(moments)
        return pack((moments[:, : model.config.z_dim, 0] - mean) / deviation)

    def decode(self, latents: torch.Tensor, grid: Size) -> torch.Tensor:
        """From normalised (batch, tokens, channels) to (batch, 3, height, width) in about [-1, 1]."""
        model = self.frames
        with onloaded(self.vae) as device:
            planes = unpack(latents.to(device, model.dtype), grid[1] // token_side(model))
            mean, deviation = self._statistics(planes)
            frame = (planes * deviation + mean)[:, :, None]
            pixels = model.decode(frame).sample if model.use_tiling else model.decoder(model.post_quant_conv(frame))
        return pixels[:, :, 0]

    def _statistics(self, like: torch.Tensor) -> torch.Tensor:
        return like.new_tensor([self.vae.config.latents_mean, self.vae.config.latents_std])[..., None, None]


class FrameConv3d(QwenImageCausalConv3d):
    """A first frame has only zeros before it, so the kernel's last slice gives the same result for a third the work."""

    def forward(self, x: torch.Tensor, cache_x: None = None) -> torch.Tensor:
        frame = x[:, :, 0].contiguous(memory_format=torch.channels_last)
        kernel = self.weight[:, :, -1]
        return functional.conv2d(frame, kernel, self.bias, self.stride[1:], convolution_padding(self))[:, :, None]


class FrameNorm(QwenImageRMS_norm):
    """The same norm in fewer passes over memory."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        length = torch.linalg.vector_norm(x, dim=1, keepdim=True, dtype=torch.float32).clamp_min(1e-12)
        return (x * (self.scale / length).to(x.dtype)).mul_(self.gamma)


def _for_one_frame(layer: nn.Module) -> nn.Module | None:
    kinds: dict[type, type[nn.Module]] = {QwenImageCausalConv3d: FrameConv3d, QwenImageRMS_norm: FrameNorm}
    return twin(layer, kinds[type(layer)]) if type(layer) in kinds else None


def token_side(vae: AutoencoderKLQwenImage) -> int:
    """Pixels along the side of a token: 16 for Qwen."""
    return vae.spatial_compression_ratio * PATCH


def to_pixels(images: Sequence[Image.Image]) -> torch.Tensor:
    """RGB images of one size as (batch, 3, height, width) in [-1, 1]."""
    return torch.from_numpy(np.stack([np.asarray(image) for image in images])).permute(0, 3, 1, 2) / 127.5 - 1


def latent_mask(vae: AutoencoderKLQwenImage, mask: Image.Image, grid: Size) -> torch.Tensor:
    """Which of the (1, tokens, channels) latents the mask's white touches."""
    touched = torch.from_numpy(np.array(mask.convert("F").resize(grid, Image.Resampling.BOX)))[None, None]
    planes = functional.max_pool2d(touched, vae.spatial_compression_ratio)
    return pack(planes.expand(-1, vae.config.z_dim, -1, -1)) > 0


def pack(planes: torch.Tensor) -> torch.Tensor:
    return functional.pixel_unshuffle(planes, PATCH).flatten(2).transpose(1, 2).contiguous()


def unpack(tokens: torch.Tensor, rows: int) -> torch.Tensor:
    return functional.pixel_shuffle(tokens.transpose(1, 2).unflatten(2, (rows, -1)), PATCH)
