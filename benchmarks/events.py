"""How well the events of untrimmed takes are found, on H.264 takes filmed from your photos.

python -m benchmarks.events PHOTO_FOLDER CLIP_FOLDER [--takes 150] [--seed 0]

Takes that already lie in CLIP_FOLDER are reused.
"""

import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import typer
from PIL import Image

from benchmarks.camera import decode
from physicedit_diffusers.data.construction.events import find_events
from tests.data.clips import write_clip
from tests.data.construction.takes import Take

EVENTS_IN_TAKE = [1, 0, 1, 2, 1, 3]


def make_take(photos: list[Path], folder: Path, number: int, seed: int) -> tuple[Path, Take]:
    rng = np.random.default_rng([seed, number])
    take = Take.random(rng, EVENTS_IN_TAKE[number % len(EVENTS_IN_TAKE)], is_slow=number % 12 == 0)
    photo, subject = (photos[index] for index in rng.integers(len(photos), size=2))
    path = folder / f"{seed}-{number}-{photo.stem}.mp4"
    if not path.exists():
        frames = take.film(*(np.asarray(Image.open(file).convert("RGB")) for file in (photo, subject)))
        times = [round(1000 * index / take.fps) for index in range(int(take.seconds * take.fps) + 2)]
        options = {"crf": str(rng.integers(18, 28)), "g": str(2 * take.fps), "preset": "veryfast"}
        write_clip(path, frames, times=times, options=options)
    return path, take


def main(photo_folder: Path, clip_folder: Path, takes: int = 150, seed: int = 0) -> None:
    cv2.setNumThreads(1)
    photos, right, seconds = sorted(photo_folder.iterdir()), defaultdict(list), []
    for number in range(takes):
        path, take = make_take(photos, clip_folder, number, seed)
        start = time.process_time()
        decode(path)
        middle = time.process_time()
        spans = find_events(path).spans
        seconds.append((take.seconds, middle - start, time.process_time() - middle))
        caught = [any(map(event.is_caught_by, spans)) for event in take.events]
        for event, is_caught in zip(take.events, caught, strict=True):
            for group in [
                "",
                f": {event.kind}" if event.end - event.start < 30 else ": over 30 s",
                *(f", with {flaw}" for flaw in take.flaws),
            ]:
                right[f"events found{group}"].append(is_caught)
        real = [any(span.start < event.end and event.start < span.end for event in take.events) for span in spans]
        right["spans that show an event"] += real
        right["takes split rightly" if take.events else "idle takes rejected"].append(len(spans) == len(take.events))
        if not all(caught) or len(spans) != len(take.events):
            events = ", ".join(f"{event.kind} {event.start:.2f}-{event.end:.2f}" for event in take.events)
            print(f"wrong: {path.name} has [{events}] and {take.flaws}, but gave {list(map(tuple, spans))}")

    print(f"{takes} takes from {len(photos)} photos")
    for group, outcomes in sorted(right.items()):
        print(f"{group:36} {sum(outcomes):4} of {len(outcomes):4} {np.mean(outcomes):7.1%}")
    print("A take lasts {:.1f} s. CPU seconds: bare decode {:.3f}, search {:.3f}".format(*np.mean(seconds, 0)))


if __name__ == "__main__":
    typer.run(main)
