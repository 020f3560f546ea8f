"""What the base is taught: to describe, to reason in words, and to draw what it is told. It sees no transition."""

from dataclasses import dataclass
from random import Random

from ..props import PROPS
from ..world import Scene, word_instruction

UNCHANGED = "Nothing changes."
DESCRIBE = "Describe the scene"
REDRAW = ("Redraw it", "Edit the picture.", "Change the scene", "Please change this picture.", "Draw this")
ASIDES = ("", "Keep the rest.", "All else stays.", "It ends like this.", "One thing changes.")


@dataclass(frozen=True)
class Question:
    scene: Scene
    instruction: str
    answer: str
    measures: tuple[float, ...] = ()  # what the numbers in the answer stand for, before rounding


@dataclass(frozen=True)
class LiteralEdit:
    source: Scene
    target: Scene
    instruction: str
    reasoning: str | None = None


def random_question(rng: Random) -> Question:
    scene = Scene.random(rng, rng.choice(PROPS))
    chance = rng.random()
    if chance < 0.15:
        return Question(scene, DESCRIBE, scene.describe(), tuple(prop.reading()[1] for prop in scene.from_the_left()))
    if chance < 0.2:
        absent = rng.choice([kind for kind in PROPS if kind not in (type(scene.subject), type(scene.bystander))])
        return Question(scene, word_instruction(rng, absent), f"There is no {absent.name} here. {UNCHANGED}")
    _, measure = scene.subject.settled().reading()
    return Question(scene, word_instruction(rng, type(scene.subject)), scene.subject.explain(), (measure,))


def random_edit(rng: Random) -> LiteralEdit:
    """The words state the result outright, and it is drawn at random: a ball may hang in the air, or sink in a box."""
    source = Scene.random(rng, rng.choice(PROPS))
    target = source.with_subject(source.subject.rearranged(rng))
    statement = target.subject.describe()
    chance = rng.random()
    if chance < 0.1:
        return LiteralEdit(source, target, "")  # for the negative branch of guidance
    if chance < 0.12:
        target, statement = source, UNCHANGED
    if rng.random() < 0.25:
        return LiteralEdit(source, target, statement)
    return LiteralEdit(source, target, rng.choice(REDRAW), f"{rng.choice(ASIDES)} {statement}".strip())
