"""Simulated clips as a dataset in the project's schema."""

from collections.abc import Iterator
from pathlib import Path

from ..data.packing import Example, Footage, Provenance, pack
from ..data.schema import Annotation, split_of
from ..data.taxonomy import TRANSITIONS
from ..data.video import FRAME_POSITIONS
from .props import PROPS
from .world import Clip, series

PROVENANCE = Provenance(
    title="PhysicEdit sandbox",
    clips="The clips are simulated: rooms with two props, one of which changes.",
    annotations="The simulator fills the instructions and the reasoning into templates.",
    license="apache-2.0",
)


def write_dataset(folder: Path, train: int = 300, validation: int = 8) -> None:
    """Pack this many clips of each transition. `validation` gets as many again from the held-out ranges."""
    pack(list(map(_example, [*_clips("train", train), *validation_clips(validation)])), folder, PROVENANCE, workers=1)


def validation_clips(count: int = 8) -> list[Clip]:
    return [*_clips("validation", count), *_clips("validation", count, held_out=True)]


def _clips(split: str, count: int, held_out: bool = False) -> Iterator[Clip]:
    """A clip's id decides its split."""
    wanted, clips = dict.fromkeys(PROPS, count), series("held-out" if held_out else "clip", held_out=held_out)
    while any(wanted.values()):
        clip = next(clips)
        if split_of(clip.id) == split and wanted[kind := type(clip.scene.subject)]:
            wanted[kind] -= 1
            yield clip


def _example(clip: Clip) -> Example:
    subject = clip.scene.subject
    annotation = Annotation(
        id=clip.id,
        **TRANSITIONS[subject.transition]._asdict(),
        instruction=clip.instruction,
        first_state_prompt=clip.scene.describe(),
        middle_transition_prompt=subject.cause,
        final_state_prompt=subject.settled().describe(),
    )
    return Example(annotation, lambda: Footage([clip.frame(time) for time in FRAME_POSITIONS]), repr(clip))
