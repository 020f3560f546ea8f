"""A rough picture of where an edit is heading, at each of its steps."""

import base64
import io
import time

import torch
from torch.nn import functional

from ..editing.images.filters import as_image
from ..editing.images.sizes import Size, fit_area
from ..editing.pipeline import PhysicEditPipeline
from ..editing.qwen.autoencoder import Autoencoder, pack, token_side, unpack

SIDE = 256  # of a sketch's area. The whole picture would slow each step, and need memory that the transformer holds.
PAUSE = 0.3  # seconds, at least, between two
LEAST_SPAN = 0.1  # of noise levels; over less, the rounding of bfloat16 would swamp the direction


class Sketcher:
    def __init__(self, pipeline: PhysicEditPipeline, photo: Size) -> None:
        resolution = pipeline.config.working_resolution
        self.vae = Autoencoder(pipeline.vae)
        self.rows = fit_area(photo, resolution**2)[1] // token_side(pipeline.vae)
        self.size = fit_area(photo, min(resolution, SIDE) ** 2)
        self.path: list[tuple[float, torch.Tensor]] = []
        self.latest: str | None = None
        self.next_at = 0.0

    def sketch(self, latents: torch.Tensor, sigma: float) -> str | None:
        """Follows the latents' recent path on to no noise, and gives a data URL. The first step has no path yet."""
        self.path.append((sigma, latents := latents.float()))
        while len(self.path) > 2 and self.path[1][0] - sigma >= LEAST_SPAN:
            self.path.pop(0)
        earlier_sigma, earlier = self.path[0]
        if earlier_sigma > sigma and time.monotonic() >= self.next_at:
            self.latest = self._decode(latents + (latents - earlier) * sigma / (earlier_sigma - sigma))
            self.next_at = time.monotonic() + PAUSE
        return self.latest

    def _decode(self, latents: torch.Tensor) -> str:
        sides = [side // self.vae.vae.spatial_compression_ratio for side in reversed(self.size)]
        small = functional.interpolate(unpack(latents, self.rows), sides, mode="bilinear", antialias=True)
        (pixels,) = self.vae.decode(pack(small), self.size)
        as_image(127.5 * (pixels.float().cpu() + 1)).save(file := io.BytesIO(), "JPEG", quality=85)
        return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
