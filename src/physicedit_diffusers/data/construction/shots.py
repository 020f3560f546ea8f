"""A clip as small frames, in the stretches during which the camera rests and shows something."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..video import UnreadableClip, duration, play
from .comparing import is_wide
from .tracking import DIAGONAL, measure_motion

SIDE = 112
MOST_FRAMES, HIGHEST_RATE = 3600, 30
BLANK = 2.0
"""Levels. A frame with less spread than this shows nothing."""
JOLT = 0.0012
"""Of the diagonal, from one frame to the next."""
RINGING = 0.4
"""Seconds for which a stand goes on swaying after its last clear move."""


@dataclass
class Shot:
    times: np.ndarray
    frames: list[np.ndarray]
    """Each is (height, width, RGB)."""


@dataclass
class Reel:
    shots: list[Shot]
    seconds: float
    """The time of the last frame."""
    is_shaky: bool
    """Whether the camera moves for most of the clip."""


def read_reel(clip: Path) -> Reel:
    """Leaves out blank frames at either end with the fades beside them, and the frames of a jolt."""
    interval = max(duration(clip) / MOST_FRAMES, 1 / (HIGHEST_RATE + 1))
    times: list[float] = []
    frames: list[np.ndarray] = []
    starts: list[int] = []
    jolted: set[int] = set()
    rested, previous, moved_at = None, None, 0.0
    for time, image in play(clip, DIAGONAL, interval):
        frame = shrunk(image, frames[0].shape if frames else None)
        if previous and _changes_widely(frames[-1], frame) and measure_motion([previous, image]) > JOLT:
            rested, moved_at = rested or previous, time
            jolted.add(len(frames) - 1)  # Its first small step can pass unseen.
        if rested and time - moved_at > RINGING:
            if measure_motion([rested, image]) > JOLT:  # A camera that came back to its place stays in its shot.
                starts.append(len(frames))
            rested = None
        if rested:
            jolted.add(len(frames))
        times.append(time)
        frames.append(frame)
        previous = image
    if len(frames) < 2:
        raise UnreadableClip("the clip has fewer than two frames")

    spreads = [float(cv2.meanStdDev(frame)[1].max()) for frame in frames]
    first, last = _lead_in(spreads), len(frames) - _lead_in(spreads[::-1])
    shots = []
    for start, end in pairwise([0, *starts, len(frames)]):
        kept = [index for index in range(max(start, first), min(end, last)) if index not in jolted]
        if len(kept) > 1:
            shots.append(Shot(np.array(times)[kept], [frames[index] for index in kept]))
    return Reel(shots, times[-1], len(jolted) > len(frames) / 2)


def shrunk(image: Image.Image, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Averaging takes out most of a camera's noise."""
    size = (shape[1], shape[0]) if shape else [max(8, round(side * SIDE / max(image.size))) for side in image.size]
    return cv2.resize(np.asarray(image), size, interpolation=cv2.INTER_AREA)


def _changes_widely(before: np.ndarray, after: np.ndarray) -> bool:
    """Only then can the camera have moved, which spares most frames the tracking."""
    changed = cv2.cvtColor(cv2.absdiff(before, after), cv2.COLOR_RGB2GRAY) > 4
    return changed.mean() > 0.01 and is_wide(changed)


def _lead_in(spreads: list[float]) -> int:
    """How many frames are blank, or still fading in from a blank one."""
    count = next((index for index, spread in enumerate(spreads) if spread > BLANK), len(spreads))
    while 0 < count < len(spreads) - 1 and spreads[count + 1] > 1.01 * spreads[count]:
        count += 1
    return count
