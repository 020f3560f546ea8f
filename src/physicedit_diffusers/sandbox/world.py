"""Scenes of two props, and clips in which one of them changes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from random import Random
from typing import Self

from PIL import Image

from .pen import SIDE, Pen
from .prop import Prop
from .props import PROPS
from .room import Room

PHRASINGS = ("{}", "{}.", "Please {lower}.", "Now {lower}", "{lower}")


@dataclass(frozen=True)
class Scene:
    """The instruction is about the `subject`; the `bystander` must stay as it is."""

    subject: Prop
    bystander: Prop
    centres: tuple[float, float]
    room: Room

    @classmethod
    def random(cls, rng: Random, kind: type[Prop], held_out: bool = False) -> Self:
        other = rng.choice([prop for prop in PROPS if prop is not kind])
        first, second = (SIDE * quarter / 4 + rng.uniform(-2, 1) for quarter in rng.sample((1, 3), 2))
        return cls(kind.random(rng, held_out), other.random(rng), (first, second), Room.random(rng))

    def with_subject(self, subject: Prop) -> Self:
        return replace(self, subject=subject)

    def from_the_left(self) -> tuple[Prop, Prop]:
        return (self.subject, self.bystander) if self.centres[0] < self.centres[1] else (self.bystander, self.subject)

    def describe(self) -> str:
        return " ".join(prop.describe() for prop in self.from_the_left())

    def draw(self) -> Image.Image:
        brightness = self.subject.brightness() * self.bystander.brightness()
        pen, shining = Pen(), Pen() if brightness < 1 else None
        for prop, pen.centre in zip((self.subject, self.bystander), self.centres, strict=True):
            prop.draw(pen)
            if shining is not None:
                shining.centre = pen.centre
                prop.draw_shining(shining)
        return self.room.picture(pen, brightness, shining)


@dataclass(frozen=True)
class Clip:
    id: str
    scene: Scene
    instruction: str

    def frame(self, time: float) -> Image.Image:
        """The source at 0 and the true outcome at 1."""
        return self.scene.with_subject(self.scene.subject.at(time)).draw()

    def answers(self) -> list[Image.Image]:
        """Every right outcome, of which the clip shows one."""
        return [self.scene.with_subject(outcome).draw() for outcome in self.scene.subject.outcomes()]


def word_instruction(rng: Random, kind: type[Prop]) -> str:
    instruction = rng.choice(kind.instructions)
    return rng.choice(PHRASINGS).format(instruction, lower=instruction.lower())


def series(name: str, length: int | None = None, held_out: bool = False) -> Iterator[Clip]:
    """A repeatable sequence of clips for each name, which takes the transitions in turn.

    With `held_out`, what decides each outcome lies in ranges that no training has seen.
    """
    for number, kind in enumerate(islice(cycle(PROPS), length)):
        clip_id = f"{name}-{number:06}"
        rng = Random(clip_id)
        yield Clip(clip_id, Scene.random(rng, kind, held_out), word_instruction(rng, kind))
