"""The spans of a clip in which something happens and leaves the scene changed.

Each pixel drags a follower along on a slack line. Noise stays within the slack, but any real change pulls, however
slow it is. Where nothing pulls for a while, the scene rests, and between two rests that differ lies an event.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..video import Span, read_frames
from .comparing import SPECK, VISIBLE, changed, exposed_like, exposure_gain, is_relit, is_wide, scaled, trembling
from .shots import Shot, read_reel, shrunk
from .tracking import DIAGONAL

MIN_PAUSE = 1.0
"""Seconds of rest that part two events."""
MIN_AREA = 0.001
"""The share of the frame that an event must change."""
NOISE, SLACK = 2.5, 5  # levels
CALM, STIR = 0.7, 20
"""In units of the smallest event's pull: what a rest holds at most, and what is more than a faint step."""
TAIL = 0.2
"""An event is over once it goes on at less than this share of its pace."""
HANDLING = 1.0
"""Seconds at either end of a take in which a finger is on the camera."""
RUN_UP = 0.08  # of an event's length


@dataclass(frozen=True)
class Findings:
    spans: list[Span]
    seconds: float
    """The time of the clip's last frame."""


def find_events(clip: Path, min_pause: float = MIN_PAUSE, min_area: float = MIN_AREA) -> Findings:
    """A clip whose camera mostly moves is one span, for the camera filter to judge."""
    reel = read_reel(clip)
    spans = [Span(0, reel.seconds)] if reel.is_shaky else []
    for shot in () if reel.is_shaky else reel.shots:
        watch = _Watch(shot, min_pause, min_area)
        for start, end in watch.events():
            is_at_an_end = shot.times[end] < HANDLING or shot.times[start] > reel.seconds - HANDLING
            if is_at_an_end and reel.seconds > 3 * HANDLING and watch.is_scattered(start, end):
                continue  # A bump that the tracker missed, for want of corners.
            # An event that goes on through a jolt stays one, since half of it would teach the wrong outcome.
            goes_on = spans and spans[-1].end < shot.times[0] and shot.times[start] - spans[-1].end < min_pause
            spans.append(Span(spans.pop().start if goes_on else shot.times[start], shot.times[end]))
    return Findings([Span(*(round(float(time), 3) for time in span)) for span in spans], round(reel.seconds, 3))


def ends_differ(clip: Path, min_area: float = MIN_AREA) -> bool:
    """Whether the last frame shows anything that the first does not."""
    first, last = read_frames(clip, (0, 1), DIAGONAL)
    before = shrunk(first).astype(np.float32)
    return bool(changed(before, shrunk(last, before.shape).astype(np.float32)).mean() >= min_area)


class _Stretch(NamedTuple):
    """From one frame's number to a later one's."""

    first: int
    last: int


class _Watch:
    """Looks for the events in one shot."""

    def __init__(self, shot: Shot, min_pause: float, min_area: float) -> None:
        self.times, self.frames, self.min_pause, self.min_area = shot.times, shot.frames, min_pause, min_area
        self.unrest = self._unrest()
        self.pull = self._pull() / (min_area * VISIBLE)

    def events(self) -> list[_Stretch]:
        pieces, anchor, limits = [], 0, [0, len(self.frames) - 1]
        for earlier, rest in pairwise([0, *self._rests(), len(self.frames) - 1]):
            if self._shows_change(anchor, rest):
                pieces.append(self._event_within(anchor, rest))
                anchor = rest
            elif self.pull[rest] - self.pull[earlier] > STIR:  # Something came and went.
                limits += [earlier, rest]
                anchor = rest
        # A slow event's faint ends can lie beyond the rests around it, so each gets all the room that there is.
        events = self._joined(pieces)
        limits += [(earlier.last + later.first) // 2 for earlier, later in pairwise(events)]
        rooms = [
            (max(each for each in limits if each <= first), min(each for each in limits if each >= last))
            for first, last in events
        ]
        events = self._joined([self._event_within(*room) for room in rooms if self._shows_change(*room)])
        return [self._with_run_up(event, max(each for each in limits if each <= event.first)) for event in events]

    def _with_run_up(self, event: _Stretch, earliest: int) -> _Stretch:
        """What starts from rest moves too little to be seen at first."""
        return _Stretch(max(event.first - round(RUN_UP * (event.last - event.first)), earliest), event.last)

    def is_scattered(self, before: int, after: int) -> bool:
        """Whether edges change all over the frame, rather than a subject or the light."""
        region = self._region(before, after)
        return is_wide(region) and not is_relit(self._frame(before), self._frame(after))

    def _joined(self, pieces: list[_Stretch]) -> list[_Stretch]:
        events = pieces[:1]
        for earlier, later in pairwise(pieces):
            events.append(_Stretch(events.pop().first, later.last) if self._continues(earlier, later) else later)
        return events

    def _unrest(self) -> np.ndarray:
        """How far each pixel may stray because it wavers even in the shot's calmer half-seconds, as leaves do."""
        count = len(self.frames)
        length = max(3, round(0.5 * count / np.ptp(self.times)))
        if count < 4 * length:
            return np.zeros_like(self._frame(0))
        wavering = []
        for start in np.linspace(0, count - length, min(16, count // length)).astype(int):
            levels = np.array([exposed_like(self._frame(start), self._frame(start + n)) for n in range(length)])
            wavering.append(np.ptp(levels, axis=0) - np.abs(levels[-1] - levels[0]) / 2)
        beyond_noise = (np.sort(wavering, axis=0)[len(wavering) // 3] - NOISE).clip(0)
        return 4 * cv2.dilate(beyond_noise, np.ones((5, 5), np.uint8))

    def _pull(self) -> np.ndarray:
        """How many levels the followers have been dragged up to each frame, on average."""
        follower, pulls = self._frame(0), [0.0]
        for number, seconds in enumerate(np.diff(self.times).tolist(), 1):
            gain = exposure_gain(follower, self._frame(number))
            frame = scaled(self._frame(number), gain)
            excess = (cv2.absdiff(frame, follower) - (SLACK + self.unrest + trembling(frame))).clip(0)
            pulls.append(float(cv2.erode(excess, SPECK).mean()))
            # The followers adopt the frame's exposure within about a second.
            follower = scaled(follower + np.copysign(excess, frame - follower), gain ** -min(seconds, 1))
        return np.cumsum(pulls)

    def _rests(self) -> list[int]:
        """A frame near each end of every calm stretch, since a faint event can lie within one."""
        is_calm = np.interp(self.times + self.min_pause, self.times, self.pull, right=np.inf) - self.pull < CALM
        starts, ends = np.flatnonzero(np.diff(is_calm, prepend=False, append=False)).reshape(-1, 2).T
        return np.unique(np.searchsorted(self.times, self.times[[*starts, *ends - 1]] + self.min_pause / 2)).tolist()

    def _event_within(self, before: int, after: int) -> _Stretch:
        times, region = self.times[before : after + 1], self._region(before, after)
        progress = self._progress(before, after, region)
        nearly_over = np.argmax(progress > 0.9)
        busy = times[nearly_over] - times[np.flatnonzero(progress[:nearly_over] < 0.1)[-1]]
        # The event is the stretch in which the change gains most on one that goes at the pace of its tail.
        lead = progress - TAIL * (times - times[0]) / busy
        end = int(np.argmax(lead - np.minimum.accumulate(lead)))
        start = int(np.argmin(lead[: end + 1]))
        area = max(self.min_area, 0.01 * region.mean())
        return _Stretch(self._settled(before + start, before, area), self._settled(before + end, after, area))

    def _progress(self, before: int, after: int, region: np.ndarray) -> np.ndarray:
        """How far each frame has come on the way from the one to the other, from 0 to 1. Noise averages out."""
        first = self._frame(before)
        is_light = is_relit(first, self._frame(after))

        def change(number: int) -> np.ndarray:
            frame = self._frame(number)
            return ((frame if is_light else exposed_like(first, frame)) - first)[region].ravel()

        whole = change(after)
        return np.array([change(number) @ whole for number in range(before, after + 1)]) / (whole @ whole)

    def _settled(self, number: int, rest: int, area: float) -> int:
        """Go on towards `rest` until the scene keeps looking like it: the bouncing is over, and the hand is gone."""
        step = 1 if rest > number else -1
        for other in range(number, rest, step):
            if abs(self.times[other] - self.times[number]) > self.min_pause / 2:
                break
            if self._region(rest, other).mean() >= area:
                number = other + step
        return number

    def _continues(self, earlier: _Stretch, later: _Stretch) -> bool:
        """A slow change comes in faint steps, which all go the same way in the same place."""
        pause = self.times[later.first] - self.times[earlier.last]
        if pause < self.min_pause:
            return True
        first, second = (cv2.blur(self._change(*each), (9, 9)).ravel() for each in (earlier, later))
        likeness = first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6)
        is_brief = pause < min(self.times[each.last] - self.times[each.first] for each in (earlier, later)) / 4
        is_faint = min(self.pull[each.last] - self.pull[each.first] for each in (earlier, later)) < STIR
        is_light = any(is_relit(*map(self._frame, each)) for each in (earlier, later))
        return bool((is_brief and likeness > 0.1) or (is_faint and not is_light and likeness > 0.3))

    def _change(self, before: int, after: int) -> np.ndarray:
        return (self._frame(after) - self._frame(before)) * self._region(before, after)[..., None]

    def _shows_change(self, before: int, after: int) -> bool:
        return bool(self._region(before, after).mean() >= self.min_area)

    def _region(self, before: int, after: int) -> np.ndarray:
        return changed(self._frame(before), self._frame(after), self.unrest)

    def _frame(self, number: int) -> np.ndarray:
        return self.frames[number].astype(np.float32)
