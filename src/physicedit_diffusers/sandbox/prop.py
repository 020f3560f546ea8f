"""What every prop of a scene can do."""

from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass
from random import Random
from typing import ClassVar, Self

from .pen import Pen

NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
HELD_OUT = ((0.2, 0.32), (0.68, 0.8))  # of the range of what decides an outcome


def draw_share(rng: Random, held_out: bool) -> float:
    """From 0 to 1: inside the held-out ranges, or outside them."""
    while True:
        share = rng.random()
        if any(low <= share < high for low, high in HELD_OUT) == held_out:
            return share


@dataclass(frozen=True)
class Prop(ABC):
    """Every field is a number, so that two states blend. Lengths are in pixels."""

    name: ClassVar[str]
    transition: ClassVar[str]
    instructions: ClassVar[tuple[str, ...]]
    cause: ClassVar[str]

    @classmethod
    def random(cls, rng: Random, held_out: bool = False) -> Self:
        """A state before the transition."""
        return cls.made(draw_share(rng, held_out), rng)

    @classmethod
    @abstractmethod
    def made(cls, share: float, rng: Random) -> Self:
        """`share`, from 0 to 1, sets what decides the outcome."""

    @abstractmethod
    def settled(self) -> Self:
        """The state after the transition."""

    @abstractmethod
    def rearranged(self, rng: Random) -> Self:
        """Another state, picked with no regard for physics."""

    @abstractmethod
    def reading(self) -> tuple[str, float]:
        """The start of a sentence about this state, and the measure from 0 to 9 that ends it."""

    @abstractmethod
    def draw(self, pen: Pen) -> None: ...

    def brightness(self) -> float:
        """The share of the room's light that this state leaves."""
        return 1

    def draw_shining(self, pen: Pen) -> None:
        """The parts that stay bright in a dark room."""
        return

    def outcomes(self) -> list[Self]:
        """Every right answer."""
        return [self.settled()]

    def describe(self) -> str:
        """Words round the measure, so they never give a state exactly."""
        start, measure = self.reading()
        return f"{start} {NUMBERS[round(measure)]}."

    def explain(self) -> str:
        """The reasoning: what happens, then how it ends."""
        return f"{self.cause} {self.settled().describe()}"

    def progress(self, time: float) -> float:
        return time

    def at(self, time: float) -> Self:
        """The state at `time`, from 0 to 1."""
        pairs = zip(astuple(self), astuple(self.settled()), strict=True)
        return type(self)(*(start + (end - start) * self.progress(time) for start, end in pairs))
