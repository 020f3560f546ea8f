"""Props that melt, grow or soften."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Self

from ..pen import Pen
from ..prop import Prop
from .colours import LEAF, PAINTS, STONE, WATER, WOOD

ICE = (120, 200, 245)


@dataclass(frozen=True)
class Ice(Prop):
    """Melts into water of the same volume, which stands higher in a narrower tub."""

    area: float
    depth: float
    tub_width: float

    STEP = 6
    name, transition = "ice", "melting"
    instructions = ("Melt the ice", "Let the ice melt", "Thaw the ice", "Turn the ice to water")
    cause = "Melting keeps its volume."

    @classmethod
    def made(cls, share: float, rng: Random) -> Self:
        return cls((20 + 21 * share) ** 2, 0, rng.uniform(43, 52))

    def settled(self) -> Self:
        return replace(self, area=0, depth=self.area / self.tub_width)

    def rearranged(self, rng: Random) -> Self:
        return replace(self, area=0, depth=rng.uniform(5, 44))

    def reading(self) -> tuple[str, float]:
        if self.area:
            return "The ice has size", math.sqrt(self.area) / self.STEP
        return "The water has depth", self.depth / self.STEP

    def draw(self, pen: Pen) -> None:
        for side in (-1, 1):
            pen.box(side * (self.tub_width / 2 + 2.5), 5, 0, 48, WOOD)
        pen.box(0, self.tub_width, 0, self.depth, WATER)
        pen.box(0, math.sqrt(self.area), 0, math.sqrt(self.area), ICE)


@dataclass(frozen=True)
class Plant(Prop):
    """Grows as far as its roots allow: the wider the pot, the taller."""

    height: float
    pot_width: float
    paint: float

    STEP, POT = 10, 18
    name, transition = "plant", "seedling to mature"
    instructions = ("Grow the plant", "Let the seedling grow", "Let the plant mature", "Make the plant grow up")
    cause = "Its pot limits it."

    @classmethod
    def made(cls, share: float, rng: Random) -> Self:
        return cls(12, 20 + 30 * share, rng.randrange(len(PAINTS)))

    def settled(self) -> Self:
        return replace(self, height=1.65 * self.pot_width)

    def rearranged(self, rng: Random) -> Self:
        return replace(self, height=rng.uniform(28, 86))

    def reading(self) -> tuple[str, float]:
        return "The plant has height", self.height / self.STEP

    def draw(self, pen: Pen) -> None:
        top, crown, half = self.POT + self.height, 8 + 0.45 * self.height, self.pot_width / 2
        pen.box(0, 6, self.POT, top - crown / 2, WOOD)
        pen.oval(0, crown, top - crown, top, LEAF)
        pen.polygon([(-half, self.POT), (half, self.POT), (half - 4, 0), (4 - half, 0)], PAINTS[round(self.paint)])


@dataclass(frozen=True)
class Bar(Prop):
    """Wax on two posts. Once soft, it sags under its own weight by the inverse square of its thickness."""

    sag: float
    thickness: float
    post_height: float
    paint: float

    STEP, SPAN, SOFTNESS = 5, 42, 3600
    name, transition = "bar", "softening"
    instructions = ("Soften the bar", "Let the wax soften", "Soften the wax", "Let the bar sag")
    cause = "Thinner wax sags further."

    @classmethod
    def made(cls, share: float, rng: Random) -> Self:
        return cls(0, 10 + 9 * share, rng.uniform(48, 68), rng.randrange(len(PAINTS)))

    def settled(self) -> Self:
        return replace(self, sag=self.SOFTNESS / self.thickness**2)

    def rearranged(self, rng: Random) -> Self:
        return replace(self, sag=rng.uniform(6, 40))

    def reading(self) -> tuple[str, float]:
        return "The bar has sag", self.sag / self.STEP

    def draw(self, pen: Pen) -> None:
        half = self.SPAN / 2
        for side in (-1, 1):
            pen.box(side * (half + 3), 6, 0, self.post_height, STONE)
        underside = [(x, self.post_height - self.sag * max(0, 1 - (x / half) ** 2)) for x in range(-27, 28, 2)]
        pen.polygon(underside + [(x, y + self.thickness) for x, y in reversed(underside)], PAINTS[round(self.paint)])
