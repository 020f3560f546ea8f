"""Props that give light, or bend it."""

from dataclasses import dataclass, replace
from random import Random
from typing import Self

from ..pen import Pen
from ..prop import Prop
from .colours import PAINTS, STONE, WATER, WOOD

GLOW, SKY = (255, 215, 70), (150, 205, 250)


@dataclass(frozen=True)
class Lamp(Prop):
    """Lights the whole room. Once it is off, what is left comes through the window, as far as its blind is open."""

    power: float
    light: float
    opening: float
    paint: float

    SILL, LINTEL = 12, 62
    name, transition = "lamp", "light intensity change"
    instructions = ("Turn off the lamp", "Switch the lamp off", "Put out the light", "Turn the light off")
    cause = "Only daylight is left."

    @classmethod
    def made(cls, share: float, rng: Random) -> Self:
        return cls(1, 1, 6 + 40 * share, rng.randrange(len(PAINTS)))

    def settled(self) -> Self:
        return replace(self, power=0, light=0.16 + 0.013 * self.opening)

    def rearranged(self, rng: Random) -> Self:
        return replace(self, power=0, light=rng.uniform(0.18, 0.82))

    def brightness(self) -> float:
        return self.light

    def reading(self) -> tuple[str, float]:
        return "The room has brightness", 9 * self.light

    def draw(self, pen: Pen) -> None:
        pen.box(0, 46, self.SILL - 4, self.LINTEL, WOOD)
        pen.box(0, 4, 94, 108, STONE)
        red, green, blue = (round(off + self.power * (on - off)) for off, on in zip(STONE, GLOW, strict=True))
        pen.oval(0, 20, 70, 90, (red, green, blue))
        pen.polygon([(-8, 97), (8, 97), (20, 83), (-20, 83)], PAINTS[round(self.paint)])
        self.draw_shining(pen)

    def draw_shining(self, pen: Pen) -> None:
        pen.box(0, 38, self.SILL, self.SILL + self.opening, SKY)


@dataclass(frozen=True)
class Glass(Prop):
    """Fills up to its mark. The round body of water is a lens, which moves the straw outwards and widens it."""

    depth: float
    index: float  # of refraction
    mark: float
    foot: float
    paint: float

    STEP, WIDTH, HEIGHT, STRAW, WATER_INDEX = 7, 50, 66, 7, 1.33
    name, transition = "glass", "light refraction"
    instructions = ("Fill the glass", "Pour water into the glass", "Fill the glass to the mark", "Add some water")
    cause = "Water bends the light."

    @classmethod
    def made(cls, share: float, rng: Random) -> Self:
        foot = rng.choice((-1, 1)) * rng.uniform(8, 11)
        return cls(0, cls.WATER_INDEX, 18 + 40 * share, foot, rng.randrange(len(PAINTS)))

    def settled(self) -> Self:
        return replace(self, depth=self.mark)

    def rearranged(self, rng: Random) -> Self:
        return replace(self, depth=rng.uniform(14, 62), index=rng.uniform(1, 1.4))

    def reading(self) -> tuple[str, float]:
        return "The glass has level", self.depth / self.STEP

    def draw(self, pen: Pen) -> None:
        for side in (-1, 1):
            pen.box(side * (self.WIDTH / 2 + 1.5), 3, 0, self.HEIGHT, STONE)
        pen.box(0, self.WIDTH, 0, self.depth, WATER)
        self._draw_straw(pen, self.depth, 88, 1)
        if self.depth:
            self._draw_straw(pen, 0, self.depth, self.index)
        pen.box(-19 if self.foot > 0 else 19, 14, self.mark - 2.5, self.mark + 2.5, (40, 45, 60))

    def _draw_straw(self, pen: Pen, bottom: float, top: float, magnification: float) -> None:
        corners = ((-1, bottom), (1, bottom), (1, top), (-1, top))
        outline = [(magnification * (self.foot * (1 + y / 120) + edge * self.STRAW / 2), y) for edge, y in corners]
        pen.polygon(outline, PAINTS[round(self.paint)])
