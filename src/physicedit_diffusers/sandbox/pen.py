"""Smooth shapes on a clear sheet, in a prop's own coordinates: pixels right of its centre line, up from the floor."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

SIDE = 128
FLOOR = 20  # pixels deep
OVERSAMPLING = 3

Colour = tuple[int, ...]  # RGB or RGBA
Point = tuple[float, float]


class Pen:
    def __init__(self) -> None:
        self.centre = SIDE / 2
        self._canvas = Image.new("RGBA", (SIDE * OVERSAMPLING, (SIDE - FLOOR) * OVERSAMPLING))
        self._draw = ImageDraw.Draw(self._canvas)

    def polygon(self, corners: Iterable[Point], colour: Colour) -> None:
        self._draw.polygon([self._place(x, y) for x, y in corners], colour)

    def line(self, start: Point, end: Point, width: float, colour: Colour) -> None:
        self._draw.line([self._place(*start), self._place(*end)], colour, round(width * OVERSAMPLING))

    def box(self, x: float, width: float, bottom: float, top: float, colour: Colour) -> None:
        if top > bottom:
            self._draw.rectangle(self._bounds(x, width, bottom, top), colour)

    def oval(self, x: float, width: float, bottom: float, top: float, colour: Colour) -> None:
        self._draw.ellipse(self._bounds(x, width, bottom, top), colour)

    def sheet(self) -> tuple[np.ndarray, np.ndarray]:
        """What is above the floor: (rows, columns, 3) colours times their opacity, and that opacity from 0 to 1."""
        pixels = np.asarray(self._canvas.convert("RGBa").reduce(OVERSAMPLING), np.float32)
        return pixels[..., :3], pixels[..., 3:] / 255

    def _place(self, x: float, y: float) -> Point:
        return (self.centre + x) * OVERSAMPLING, (SIDE - FLOOR - y) * OVERSAMPLING

    def _bounds(self, x: float, width: float, bottom: float, top: float) -> tuple[float, ...]:
        (left, upper), (right, lower) = self._place(x - width / 2, top), self._place(x + width / 2, bottom)
        return left, upper, max(left, right - 1), max(upper, lower - 1)  # Pillow includes the far edges
