"""A video for each prompt, from Wan."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from ....atomic import atomic_path
from ...encoding import encode_video
from ..clips import Clip
from ..store import key_of
from .base import Stage

CALL_ARGUMENTS = {"height", "width", "num_frames", "num_inference_steps", "guidance_scale", "negative_prompt"}


class Video(BaseModel):
    """Says what the `.mp4` of the same name shows."""

    id: str
    prompt: str
    seed: int


class Videos(Stage[Video]):
    name = "videos"
    record = Video
    unit = "videos"

    def inputs(self, clip: Clip) -> Any:
        settings = self.config.videos.model_dump(
            include=CALL_ARGUMENTS | {"model", "guidance_scale_2", "flow_shift", "fps"}
        )
        return [settings, clip.prompt, self._seed(clip)]

    def compute(self, clip: Clip) -> Video:
        import torch

        settings, pipeline = self.config.videos, self._pipeline
        frames = pipeline(
            prompt=clip.prompt,
            generator=torch.Generator().manual_seed(self._seed(clip)),
            # Only the models with two experts take a second scale.
            guidance_scale_2=settings.guidance_scale_2 if pipeline.config.boundary_ratio else None,
            **settings.model_dump(include=CALL_ARGUMENTS),
        ).frames[0]
        timed = ((number / settings.fps, (frame * 255).round().astype(np.uint8)) for number, frame in enumerate(frames))
        with atomic_path(self._file(self.key(clip))) as draft:
            draft.write_bytes(encode_video(timed, settings.fps))
        return Video(id=clip.id, prompt=clip.prompt, seed=self._seed(clip))

    def accept(self, clip: Clip, record: Video) -> None:
        clip.file = self._file(self.key(clip))

    def stored(self, key: str, clip: Clip) -> Video | None:
        return super().stored(key, clip) if self._file(key).exists() else None

    def threads(self, processes: int) -> int:
        return 1

    def run(self, clips: list[Clip], processes: int, show_progress: bool) -> None:
        super().run(clips, processes, show_progress)
        vars(self).pop("_pipeline", None)  # The later stages do not need its 70 GB.

    def _file(self, key: str) -> Path:
        return self.store.path(self.name, key, ".mp4")

    def _seed(self, clip: Clip) -> int:
        return int(key_of(self.config.seed, clip.id)[:12], 16)

    @cached_property
    def _pipeline(self) -> Any:
        import torch
        from accelerate import PartialState
        from diffusers import WanPipeline

        settings, device = self.config.videos, PartialState().device
        dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
        pipeline = WanPipeline.from_pretrained(
            settings.model, dtype={"vae": torch.float32, "default": dtype}, use_safetensors=True
        )
        pipeline.scheduler = pipeline.scheduler.from_config(pipeline.scheduler.config, flow_shift=settings.flow_shift)
        pipeline.set_progress_bar_config(disable=True)
        if settings.offload and device.type != "cpu":
            pipeline.enable_model_cpu_offload(device=device)
            return pipeline
        return pipeline.to(device)
