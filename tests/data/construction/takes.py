"""Untrimmed takes with known events, and the flaws that a phone on a stand adds to them."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from physicedit_diffusers.data.video import FRAME_POSITIONS
from tests.data.construction.filming import _cover

# The shortest and longest that each kind lasts, in seconds.
KINDS = {
    "fall": (0.5, 1.5),
    "slide": (0.5, 3),
    "melt": (2, 10),
    "grow": (2, 10),
    "tint": (2, 10),
    "light": (0.5, 3),
    "shadow": (1, 5),
}
SLOW_KINDS = dict.fromkeys(["melt", "grow", "tint"], (30, 60))
FLAWS = ["black_start", "fade_in", "fade_out", "bump_start", "bump_end", "exposure", "flicker", "passer_by", "leaves"]


class Event(NamedTuple):
    kind: str
    start: float
    end: float

    def is_caught_by(self, span):
        """Source and target miss at most a tenth of it each, and at least four keyframes lie inside."""
        slack = 0.1 * (self.end - self.start)
        keyframes = [span.start + position * (span.end - span.start) for position in FRAME_POSITIONS[1:-1]]
        inside = sum(self.start <= time <= self.end for time in keyframes)
        return span.start <= self.start + slack and span.end >= self.end - slack and inside >= 4


@dataclass(frozen=True)
class Take:
    events: tuple[Event, ...]
    seconds: float
    flaws: tuple[str, ...] = ()
    fps: int = 15
    seed: int = 0

    @classmethod
    def random(cls, rng, count, is_slow=False):
        """`count` events, with 2 to 6 idle seconds around each. A passer-by gets 3 more at the end."""
        flaws = tuple(flaw for flaw in FLAWS if rng.random() < 0.2)
        events, time = [], rng.uniform(2, 6)
        kinds = SLOW_KINDS if is_slow else KINDS
        for kind in rng.choice(list(kinds), count, replace=False):
            events.append(Event(str(kind), time, time + rng.uniform(*kinds[kind])))
            time = events[-1].end + rng.uniform(2, 6)
        seconds = time + 3 * ("passer_by" in flaws) + 3 * (not count)
        return cls(tuple(events), seconds, flaws, int(rng.choice([15, 24, 30])), int(rng.integers(2**31)))

    def film(self, photo, subject, size=(416, 240)):
        """Yield RGB frames of `photo`, in front of which cut-outs of `subject` cover 1 to 8% of the frame each."""
        rng = np.random.default_rng(self.seed)
        width, height = size
        photo, subject = (_cover(each, size, 1.01)[:height, :width].astype(np.float32) for each in (photo, subject))
        x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
        lanes = ((rng.permutation(3) + 0.5) * width / 3).tolist()
        painters = [_painter(each.kind, lanes[n], subject, x, y, rng) for n, each in enumerate(self.events)]
        grain = rng.uniform(1, 4) * rng.standard_normal((2 * height, width, 3), np.float32)
        bumps = rng.uniform(0.005, 0.04, 2) * np.hypot(*size) * np.exp(2j * np.pi * rng.random(2))
        exposure = rng.uniform(-0.12, 0.12)
        for time in np.arange(0, self.seconds, 1 / self.fps).tolist():
            frame, light = photo.copy(), np.float32(1)
            if "leaves" in self.flaws:
                corner = np.s_[: height // 5, : width // 5]
                sway = 2 * np.sin(y[corner] / 5 + 7 * time) + np.sin(x[corner] / 3 + 11.3 * time)
                frame[corner] = cv2.remap(photo, x[corner] + sway, y[corner] + sway, cv2.INTER_LINEAR)
            for event, paint in zip(self.events, painters, strict=True):
                light = light * paint(frame, min(max((time - event.start) / (event.end - event.start), 0), 1))
            if "passer_by" in self.flaws and 0 < (progress := time - self.seconds + 3) < 1:
                place = round((1.4 * progress - 0.2) * width), height // 2
                cv2.ellipse(frame, place, (width // 10, height), 0, 0, 360, (190, 140, 110), -1)
            frame *= light * np.float32(self._gain(time, exposure))
            shift = self._shift(time, bumps) + complex(*rng.normal(0, 0.05, 2))  # A stand trembles too.
            move = np.float32([[1, 0, shift.real], [0, 1, shift.imag]])
            frame = cv2.warpAffine(frame, move, size, borderMode=cv2.BORDER_REFLECT)
            yield (frame + grain[rng.integers(height) :][:height]).clip(0, 255).astype(np.uint8)

    def _gain(self, time, exposure):
        gains = {
            "black_start": time > 0.1,
            "fade_in": min(time / 0.7, 1),
            "fade_out": np.clip((self.seconds - time - 0.1) / 0.7, 0, 1),
            "exposure": 1 + exposure * np.sin(0.6 * time),
            "flicker": 1 + 0.02 * np.sin(43 * time),
        }
        return np.prod([gain for flaw, gain in gains.items() if flaw in self.flaws])

    def _shift(self, time, bumps):
        """A finger starts the recording, and the stand rings; it stops it, and pushes the stand aside."""
        ringing = bumps[0] * np.exp(-5 * time) * np.cos(20 * time) * ("bump_start" in self.flaws)
        return ringing + bumps[1] * np.clip((time - self.seconds + 0.5) / 0.2, 0, 1) * ("bump_end" in self.flaws)


def _painter(kind, lane, subject, x, y, rng):
    """A function that draws the event's progress into a frame, and returns the light that falls on the scene."""
    height, width = x.shape
    radius = float(np.sqrt(rng.uniform(0.01, 0.08) * width * height / np.pi))
    skin = subject / 2 + rng.uniform(0, 127, 3).astype(np.float32)
    stain, dimmed = rng.uniform(40, 80, 3) * rng.choice([-1, 1], 3), rng.uniform(0.25, 0.55)
    is_reversed = rng.random() < 0.5

    def blob(frame, down, across=1.0, tall=1.0, colour=skin, carried=0.0):
        distance = cv2.magnitude((x - lane) / (across * radius), (y - down * height) / (tall * radius))
        cover = ((1 - distance) * radius * min(across, tall)).clip(0, 1)
        frame[:] = cv2.blendLinear(np.roll(colour, round(carried * height), 0), frame, cover, 1 - cover)

    def paint(frame, progress):
        match kind:
            case "fall":  # It lands after 60% of the time, and bounces once.
                drop = (progress / 0.6) ** 2 if progress < 0.6 else 1 - 2.5 * (progress - 0.6) * (1 - progress)
                blob(frame, 0.25 + 0.5 * drop, carried=0.5 * drop)
            case "slide":
                blob(frame, 0.7 - 0.3 * progress, carried=-0.3 * progress)
            case "melt":
                blob(frame, 0.6 + progress * 0.7 * radius / height, 1 + 0.4 * progress, 1 - 0.7 * progress)
            case "grow":
                blob(frame, 0.5, 0.4 + 0.6 * progress, 0.4 + 0.6 * progress)
            case "tint":
                blob(frame, 0.5, colour=skin + np.float32(stain * progress))
            case "light":
                return np.float32(1 + (dimmed - 1) * (1 - progress if is_reversed else progress))
            case "shadow":
                return (0.75 + (x[:1, :, None] / width - 0.1 - 0.4 * progress) * 8).clip(0.5, 1)
        return np.float32(1)

    return paint
