"""The model of a run: loaded when the first edit needs it, and again where jobs ask for another."""

import gc
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..fitting.lora_names import find_loras
from ..terminal import say
from .job import Job, Model

if TYPE_CHECKING:
    from PIL import Image

    from ..editing.pipeline import PhysicEditPipeline

USUAL_ASPECT = 2  # at most; for the memory that an edit takes when only one side is given
BYTES_A_PIXEL, BYTES_A_RESULT_PIXEL = 12, 4  # of RAM, to carry an edit back to the photo and to hold it


class LoadingError(OSError):
    """Ends the run, because no other job would fare better."""


class Editor:
    def __init__(self, jobs: Sequence[Job], device: str | None) -> None:
        self.jobs, self.device = jobs, device
        self.form = ""
        self._loaded: dict[Model, PhysicEditPipeline] = {}  # one at most

    def open(self, job: Job, photos: Sequence[Path]) -> list["Image.Image"]:
        """The photos, with the model ready for them. An invalid photo or mask fails before any loading."""
        from ..editing.images.masks import open_mask  # late, so that a finished run ends without torch
        from ..editing.images.photos import open_original
        from ..fitting.machine import GB, free_ram

        opened = [open_original(photo) for photo in photos]
        need = math.prod(opened[-1].size) * (BYTES_A_PIXEL + job.variants * BYTES_A_RESULT_PIXEL)
        if need > (free := free_ram()):  # the system would end the whole run, and each rerun at the same photo
            raise MemoryError(f"This photo needs {need / GB:.1f} GB of RAM, and {free / GB:.1f} GB is free.")
        if job.mask and job.model not in self._loaded:
            open_mask(job.mask, opened[-1])
        self._pipeline(job.model)
        return opened

    def edit(
        self, job: Job, photos: list["Image.Image"], seeds: Sequence[int], reasoning: str | bool
    ) -> tuple[list["Image.Image"], str | None]:
        """A picture for each seed, and the reasoning that they share."""
        import torch

        try:
            output = self._pipeline(job.model)(
                image=[photos],
                prompt=[job.instruction] * len(seeds),
                mask_image=job.mask,
                reasoning=reasoning,
                on_reasoning=lambda text: say(text, end="" if text else "\n"),
                generator=[torch.Generator().manual_seed(seed) for seed in seeds],
                **job.options,
            )
        except torch.OutOfMemoryError as error:
            raise MemoryError("The GPU ran out of memory. Lower --working-resolution, or free the GPU.") from error
        return output.images, output.reasoning[0]

    def _pipeline(self, model: Model) -> "PhysicEditPipeline":
        if model not in self._loaded:
            self._unload()
            try:
                self._loaded[model] = self._load(model)
            except (ValueError, OSError) as error:
                raise LoadingError(error) from error
        return self._loaded[model]

    def _load(self, model: Model) -> "PhysicEditPipeline":
        from ..fitting.footprint import Work
        from ..fitting.loading import form_of, load_pipeline
        from ..fitting.loras import use_lightning_schedule

        jobs, loras = [job for job in self.jobs if job.model == model], find_loras(model.loras, model.lightning)
        work = Work(
            model.speed,
            pixels=max(map(_asked_pixels, jobs)) or None,
            photos=max(len(job.photos) for job in jobs),
            has_working_size=not all(map(_asked_pixels, jobs)),
        )
        pipeline = load_pipeline(
            model.base, model.checkpoint, work, self.device, weight_name=model.weight_name, loras=loras
        )
        if model.lightning:
            use_lightning_schedule(pipeline)
        pipeline.set_progress_bar_config(leave=False, disable=None)  # only on a terminal
        self.form = form_of(pipeline)
        return pipeline

    def _unload(self) -> None:
        if self._loaded:
            import torch

            self._loaded.clear()
            gc.collect()
            torch.cuda.empty_cache()  # or the planner would count that memory as taken


def _asked_pixels(job: Job) -> int:
    if job.working_resolution:
        return job.working_resolution**2
    sides = [side for side in (job.height, job.width) if side]
    return math.prod(sides) if len(sides) == 2 else sum(USUAL_ASPECT * side**2 for side in sides)
