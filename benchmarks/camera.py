"""Accuracy and CPU time of the camera filter, on 49-frame 832×480 H.264 clips filmed from your photos.

python -m benchmarks.camera PHOTO_FOLDER CLIP_FOLDER [--clips 300] [--seed 0]

Clips that already lie in CLIP_FOLDER are reused.
"""

import time
from collections import defaultdict
from pathlib import Path

import av
import cv2
import numpy as np
import typer
from PIL import Image

from physicedit_diffusers.data.construction.camera import MAX_MOTION, camera_motion
from tests.data.clips import write_clip
from tests.data.construction.filming import MOVES, SCENES, film

SLOWEST, FASTEST = 0.01, 0.25
"""How far a moving camera takes the corners, as a share of the diagonal. Drawn log-uniformly."""


def make_clip(photos: list[Path], folder: Path, number: int, seed: int) -> tuple[Path, str, str | None, float]:
    rng = np.random.default_rng([seed, number])
    move = rng.choice(MOVES) if number % 2 else None
    # Before a blank wall, nothing shows whether the camera or the subject moves.
    scene = rng.choice([scene for scene in SCENES if not (move and scene == "plain_wall")])
    amount = np.exp(rng.uniform(*np.log([SLOWEST, FASTEST]))) if move else 0.0
    photo, subject = photos[number // 2 % len(photos)], photos[rng.integers(len(photos))]
    path = folder / f"{seed}-{number}-{photo.stem}-{scene}-{move}-{amount:.3f}.mp4"
    if not path.exists():
        pictures = [np.asarray(Image.open(file).convert("RGB")) for file in (photo, subject)]
        write_clip(path, film(*pictures, scene, move, amount, rng))
    return path, scene, move, amount


def decode(path: Path) -> None:
    with av.open(path) as file:
        file.streams.video[0].codec_context.thread_count = 1
        for _ in file.decode(video=0):
            pass


def main(photo_folder: Path, clip_folder: Path, clips: int = 300, seed: int = 0) -> None:
    photos = sorted(photo_folder.iterdir())
    cases = [make_clip(photos, clip_folder, number, seed) for number in range(clips)]
    cv2.setNumThreads(1)
    right, seconds, errors = defaultdict(list), [], []
    for path, scene, move, amount in cases:
        start = time.process_time()
        decode(path)
        middle = time.process_time()
        motion = camera_motion(path)
        seconds.append((middle - start, time.process_time() - middle))
        verdict = "moving, rejected" if move else "static, kept"
        groups = [verdict, f"{verdict}: {move or scene}"] + [f"{verdict}: under 2%"] * bool(move and amount < 0.02)
        for group in groups:
            right[group].append((motion > MAX_MOTION) == bool(move))
        if move:
            errors.append(abs(motion / amount - 1))
        if not right[verdict][-1]:
            print(f"wrong: {path.name} measures {motion:.4f}")

    print(f"{clips} clips from {len(photos)} photos")
    for group, outcomes in sorted(right.items()):
        print(f"{group:36} {sum(outcomes):4} of {len(outcomes):4} {np.mean(outcomes):7.1%}")
    print(f"median error of a moving clip's measure: {np.median(errors):.1%}")
    print("CPU seconds a clip: bare decode {:.3f}, filter with its decode {:.3f}".format(*np.mean(seconds, 0)))


if __name__ == "__main__":
    typer.run(main)
