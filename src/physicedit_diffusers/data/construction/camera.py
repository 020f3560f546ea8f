"""How much a clip's camera moves, as a share of the frame's diagonal."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ..video import Span, duration, read_frames
from .tracking import DIAGONAL, LOST, measure_motion

MAX_MOTION = 0.005
MAX_MOTION_DEFORMING = 0.015
SAMPLED_FRAMES = 13
SCENE_DISTANCE = 2.0
"""Metres. Turns ViPE's translation into an angle."""


def camera_motion(clip: Path, vipe: Path | None = None, span: Span | None = None) -> float:
    """Track the clip's background or, given ViPE's output folder, read the poses that it estimated."""
    if vipe:
        seconds = span and duration(clip)
        return _pose_motion(pose_file(clip, vipe), *(time / seconds for time in span) if span and seconds else ())
    return measure_motion(read_frames(clip, np.linspace(0, 1, SAMPLED_FRAMES).tolist(), DIAGONAL, span))


def pose_file(clip: Path, vipe: Path) -> Path:
    return vipe / "pose" / f"{clip.stem}.npz"


class UnreadablePoses(ValueError):
    pass


def _pose_motion(path: Path, start: float = 0, end: float = 1) -> float:
    """The largest turn from the first pose, in radians. With a normal lens, one radian is about one diagonal.

    `start` and `end` are shares of the clip.
    """
    try:
        with np.load(path) as file:
            poses = file["data"].astype(np.float64)
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise UnreadablePoses(f"ViPE's {path} cannot be read: {error}") from error
    if poses.shape[1:] != (4, 4) or len(poses) < 2:
        raise UnreadablePoses(f"ViPE's {path} must hold two or more 4×4 poses, but its shape is {poses.shape}.")
    poses = poses[min(round(start * len(poses)), len(poses) - 1) : round(end * len(poses)) + 1]
    if not np.isfinite(poses).all():
        return LOST
    rotations, positions = poses[:, :3, :3], poses[:, :3, 3]
    # The chord between two rotations stays exact for tiny angles, where the arccosine of the trace does not.
    chords = np.linalg.norm(rotations - rotations[0], axis=(1, 2)) / np.sqrt(2)
    shifts = np.linalg.norm(positions - positions[0], axis=1) / SCENE_DISTANCE
    return min(float((chords + shifts).max()), LOST)
