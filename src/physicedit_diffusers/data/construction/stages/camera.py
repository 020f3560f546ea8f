"""The filter that keeps clips with a fixed camera."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from ..camera import camera_motion, pose_file
from ..clips import Clip
from ..tracking import LOST
from .base import Stage


class Motion(BaseModel):
    motion: float


class Camera(Stage[Motion]):
    name = "camera"
    record = Motion

    def inputs(self, clip: Clip) -> Any:
        if not (vipe := self.config.camera.vipe):
            return [clip.digest]
        poses = pose_file(clip.file, vipe)
        return [clip.digest, poses.name, poses.exists() and poses.stat().st_mtime_ns]

    def compute(self, clip: Clip) -> Motion:
        return Motion(motion=camera_motion(clip.file, self.config.camera.vipe, clip.span))

    def load(self, clips: list[Clip]) -> list[Clip]:
        if self.config.camera.vipe:
            for stem, count in Counter(file.stem for file in {clip.file for clip in clips}).most_common(1):
                if count > 1:
                    raise ValueError(f"ViPE names poses after the clip's file, but {count} clips are called `{stem}`.")
        return super().load(clips)

    def accept(self, clip: Clip, record: Motion) -> None:
        clip.motion = record.motion
        settings = self.config.camera
        limit = settings.max_motion
        if clip.known_transition.deforms:
            limit = max(limit, settings.max_motion_deforming)
        if record.motion > limit:
            reason = f"the camera moves by {record.motion:.2%} of the diagonal, and {limit:.2%} is allowed"
            clip.reject(self.name, "the background is lost, as in a cut" if record.motion == LOST else reason)
