"""The teacher's trained part: what changes over a clip, as K tokens of structure and K of texture (appendix B.2)."""

import torch
from torch import nn
from torch.nn import functional

from .config import TeacherConfig


class LatentAttention(nn.Module):
    """The latents attend to the input and to each other."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm_media, self.norm_latents = nn.LayerNorm(width), nn.LayerNorm(width)
        self.to_q = nn.Linear(width, heads * head_width, bias=False)
        self.to_kv = nn.Linear(width, 2 * heads * head_width, bias=False)
        self.to_out = nn.Linear(heads * head_width, width, bias=False)

    def forward(self, tokens: torch.Tensor, latents: torch.Tensor) -> torch.Tensor:
        latents = self.norm_latents(latents)
        key, value = self.to_kv(torch.cat([self.norm_media(tokens), latents], dim=1)).chunk(2, dim=-1)
        split = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (self.to_q(latents), key, value))
        return self.to_out(functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2))


class ResamplerLayer(nn.Module):
    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.attention = LatentAttention(width, heads, head_width)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), *_perceptron(width, 4 * width, width))

    def forward(self, tokens: torch.Tensor, latents: torch.Tensor) -> torch.Tensor:
        latents = latents + self.attention(tokens, latents)
        return latents + self.feed_forward(latents)


class Resampler(nn.Module):
    """One stream, from a frozen encoder's tokens to the features of the transition."""

    def __init__(self, width: int, positions: int, num_queries: int, output_width: int, config: TeacherConfig) -> None:
        super().__init__()
        self.keyframe_embedding = nn.Embedding(config.keyframes, width)
        self.position_embedding = nn.Embedding(positions, width)
        self.latents = nn.Parameter(0.02 * torch.randn(num_queries, width))
        self.layers = nn.ModuleList(
            ResamplerLayer(width, config.heads, config.head_width) for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.projection = _perceptron(width, 3 * output_width, output_width)

    def forward(self, keyframes: torch.Tensor, source: torch.Tensor, against_stillness: bool = False) -> torch.Tensor:
        """From (batch, keyframes, tokens, width) and (batch, tokens, width) to (batch, K, output width).

        `against_stillness` holds the source for as many frames, so that all that is static cancels, and scales each
        token to a mean square of 1.
        """
        clips = self._clip(keyframes), self._clip(source[:, None]) if against_stillness else source
        of_clip, of_source = self.projection(torch.stack(list(map(self._resample, clips))))
        change = of_clip - of_source
        return functional.rms_norm(change, change.shape[-1:], eps=1e-6) if against_stillness else change

    def _clip(self, frames: torch.Tensor) -> torch.Tensor:
        return (frames + self.keyframe_embedding.weight[:, None]).flatten(1, 2)

    def _resample(self, tokens: torch.Tensor) -> torch.Tensor:
        table, length = self.position_embedding.weight, tokens.shape[1]
        if length > len(table):
            table = functional.interpolate(table.T[None], length, mode="linear")[0].T
        tokens, latents = tokens + table[:length], self.latents.expand(len(tokens), -1, -1)
        for layer in self.layers:
            latents = layer(tokens, latents)
        return self.norm(latents)


class Teacher(nn.Module):
    def __init__(
        self, structure_width: int, texture_width: int, num_queries: int, output_width: int, config: TeacherConfig
    ) -> None:
        super().__init__()
        self.structure = Resampler(structure_width, config.structure_positions, num_queries, output_width, config)
        self.texture = Resampler(texture_width, config.texture_positions, num_queries, output_width, config)


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
