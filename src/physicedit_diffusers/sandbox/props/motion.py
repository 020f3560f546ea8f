"""Props that fall."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Self

from ..pen import Pen
from ..prop import Prop
from .colours import PAINTS, STONE, WOOD


@dataclass(frozen=True)
class Ball(Prop):
    """Falls onto whichever of two boxes is below it."""

    side: float
    height: float
    box_below: float
    other_box: float
    paint: float

    STEP, WIDTH = 9, 22
    name, transition = "ball", "gravity"
    instructions = ("Drop the ball", "Let the ball fall", "Release the ball", "Let go of the ball")
    cause = "Gravity pulls it down."

    @classmethod
    def made(cls, share: float, rng: Random) -> Self:
        return cls(rng.choice((-1, 1)), rng.uniform(74, 81), 54 * share, rng.uniform(0, 54), rng.randrange(len(PAINTS)))

    def settled(self) -> Self:
        return replace(self, height=self.box_below)

    def rearranged(self, rng: Random) -> Self:
        return replace(self, height=rng.uniform(0, 58))

    def progress(self, time: float) -> float:
        return time**2

    def reading(self) -> tuple[str, float]:
        return "The ball has height", self.height / self.STEP

    def draw(self, pen: Pen) -> None:
        pen.box(13 * self.side, 26, 0, self.box_below, WOOD)
        pen.box(-13 * self.side, 26, 0, self.other_box, WOOD)
        pen.oval(13 * self.side, self.WIDTH, self.height, self.height + self.WIDTH, PAINTS[round(self.paint)])


@dataclass(frozen=True)
class Pole(Prop):
    """Balanced between two posts, it tips until it touches one. Either is right, and `way` does not show."""

    lean: float  # radians
    way: float
    length: float
    paint: float

    STEP, REACH = 0.09, 21
    name, transition = "pole", "rotation"
    instructions = ("Tip the pole over", "Let the pole topple", "Unbalance the pole", "Make the pole fall")
    cause = "It tips either way."

    @classmethod
    def made(cls, share: float, rng: Random) -> Self:
        return cls(0, rng.choice((-1, 1)), 36 + 40 * share, rng.randrange(len(PAINTS)))

    def settled(self) -> Self:
        return replace(self, lean=self.way * math.asin(self.REACH / self.length))

    def outcomes(self) -> list[Self]:
        return [replace(self, way=way).settled() for way in (-1, 1)]

    def rearranged(self, rng: Random) -> Self:
        furthest = math.asin((self.REACH + 7) / self.length)
        return replace(self, lean=rng.choice((-1, 1)) * rng.uniform(0.15, min(furthest, 0.75)))

    def progress(self, time: float) -> float:
        return time**2

    def reading(self) -> tuple[str, float]:
        return f"The pole leans {'left' if self.lean < 0 else 'right'}", abs(self.lean) / self.STEP

    def draw(self, pen: Pen) -> None:
        for side in (-1, 1):
            pen.box(side * (self.REACH + 6), 6, 0, 80, STONE)
        tip = self.length * math.sin(self.lean), self.length * math.cos(self.lean)
        pen.line((0, 0), tip, 9, PAINTS[round(self.paint)])
