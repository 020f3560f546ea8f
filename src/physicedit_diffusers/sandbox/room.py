"""What surrounds the props: wallpaper that takes their shadows, a floor that mirrors them, and the light."""

import math
from dataclasses import dataclass
from random import Random
from typing import Self

import numpy as np
from PIL import Image

from .pen import FLOOR, SIDE, Colour, Pen

SHADOW_DROP, SHADOW_SHIFT, SHADOW_DEPTH = 3, 5, 0.3
NIGHT = np.array([0.0, 0.03, 0.16], np.float32)  # what is left of each colour without any light
GLOSS = np.linspace(0.6, 0.15, FLOOR, dtype=np.float32)[:, None, None]
ROWS, COLUMNS = np.mgrid[: SIDE - FLOOR, :SIDE].astype(np.float32)[..., None]


@dataclass(frozen=True)
class Room:
    wall: Colour
    floor: Colour
    contrast: float
    angle: float
    period: float
    phase: float
    is_checked: bool

    @classmethod
    def random(cls, rng: Random) -> Self:
        wall = tuple(rng.randint(195, 232) for _ in range(3))
        wood = rng.uniform(0.8, 1.15)
        floor = tuple(round(wood * channel) + rng.randint(-10, 10) for channel in (150, 120, 100))
        pattern = rng.uniform(0.04, 0.09), rng.uniform(0, math.pi), rng.uniform(24, 44), rng.uniform(0, math.tau)
        return cls(wall, floor, *pattern, rng.random() < 0.5)

    def picture(self, props: Pen, brightness: float, shining: Pen | None) -> Image.Image:
        """`brightness` is the light that is left, from 0 to 1. What `shining` holds does not need it."""
        colours, opacity = props.sheet()
        shadow = np.pad(opacity, ((SHADOW_DROP, 0), (SHADOW_SHIFT, 0), (0, 0)))[:-SHADOW_DROP, :-SHADOW_SHIFT]
        light = NIGHT + (1 - NIGHT) * brightness
        above = light * (colours + (1 - opacity) * (1 - SHADOW_DEPTH * shadow) * self._wallpaper())
        if shining is not None:
            colours, opacity = shining.sheet()
            above = colours + (1 - opacity) * above
        below = GLOSS * above[: -FLOOR - 1 : -1] + (1 - GLOSS) * light * 0.8 * np.array(self.floor, np.float32)
        return Image.fromarray(np.vstack([above, below]).round().clip(0, 255).astype(np.uint8))

    def _wallpaper(self) -> np.ndarray:
        def wave(angle: float) -> np.ndarray:
            return np.sin((COLUMNS * math.cos(angle) + ROWS * math.sin(angle)) * math.tau / self.period + self.phase)

        pattern = wave(self.angle) * wave(self.angle + math.pi / 2) if self.is_checked else wave(self.angle)
        return np.array(self.wall, np.float32) * (1 + self.contrast * np.tanh(2 * pattern))
