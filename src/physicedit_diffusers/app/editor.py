"""The one part that uses the model: from a job to a stream of updates."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from threading import Event

import torch

from ..editing.defaults import MAX_REASONING_TOKENS
from ..editing.pipeline import PhysicEditPipeline
from ..editing.speed.fused import fuse, is_optimized
from ..editing.speed.offloading import Turn
from ..editing.speed.reuse import NO_REUSE, Reuse
from ..fitting.loading import form_of
from .jobs import Job, Options, Update
from .lightning import with_lightning
from .sketches import Sketcher

Stream = Callable[[Job], Generator[Update, None, None]]

UPDATE_SECONDS = 0.1


class Editor:
    def __init__(self, pipeline: PhysicEditPipeline, max_reasoning_tokens: int = MAX_REASONING_TOKENS) -> None:
        self.pipeline, self.max_reasoning_tokens = pipeline, max_reasoning_tokens
        self._worker = ThreadPoolExecutor(1)  # one for good, since cuDNN keeps its plans by thread
        pipeline.set_progress_bar_config(disable=True)

    def stream(self, job: Job) -> Generator[Update, None, None]:
        """Edit in a thread and yield how far it is. Closing this stops the model at its next token or step."""
        state, cancelled = Update(reasoning=job.options.reasoning), Event()
        try:
            edit = self._worker.submit(self._edit, job, state, cancelled)
            while not edit.done():
                yield replace(state)
                with suppress(TimeoutError):
                    edit.exception(UPDATE_SECONDS)
            yield edit.result()
        except (ValueError, FloatingPointError) as error:
            yield Update(error=str(error))
        except torch.OutOfMemoryError:
            yield Update(error="The GPU ran out of memory. Please try again.")
        finally:
            cancelled.set()

    def _edit(self, job: Job, state: Update, cancelled: Event) -> Update:
        options = job.options
        sketcher = Sketcher(self.pipeline, job.photo.size)

        def report(**changes: object) -> None:
            if cancelled.is_set():
                raise CancelledError
            vars(state).update(changes)

        def on_text(text: str) -> None:
            status = "Reasoning about the physics" if text else "Editing"
            report(status=status, reasoning=state.reasoning + text, is_reasoning=bool(text))

        def on_step(pipeline: PhysicEditPipeline, step: int, _: object, tensors: dict[str, torch.Tensor]) -> None:
            sketch = sketcher.sketch(tensors["latents"], float(pipeline.scheduler.sigmas[step + 1]))
            report(status="Editing", progress=(step + 1) / options.steps, sketch=sketch)

        with self._loras(options), self._reuse(options.fast):
            output = self.pipeline(
                job.photos,
                options.instruction,
                mask_image=job.mask.file if job.mask else None,
                keep_detail=options.keep_detail,
                reasoning=not options.plain and (options.reasoning or True),
                max_reasoning_tokens=self.max_reasoning_tokens,
                transition_queries=not options.plain,
                generator=torch.Generator().manual_seed(options.seed),
                num_inference_steps=options.steps,
                true_cfg_scale=options.guidance,
                callback_on_step_end=on_step,
                on_reasoning=on_text,
            )
            return Update("Saving", 1, state.reasoning, result=output.images[0], form=form_of(self.pipeline))

    @contextmanager
    def _loras(self, options: Options) -> Iterator[None]:
        with ExitStack() as undo:
            if options.lightning:
                undo.enter_context(with_lightning(self.pipeline, alone=options.plain))
            elif options.plain:
                self.pipeline.disable_lora()
                undo.callback(self.pipeline.enable_lora)
            yield

    @contextmanager
    def _reuse(self, fast: bool) -> Iterator[None]:
        """The reuse of `--speed fast`. It needs fused blocks, so a stock transformer lends its weights to some."""
        pipeline, own = self.pipeline, self.pipeline.transformer
        pipeline.reuse = Reuse() if fast else NO_REUSE
        if fast and not is_optimized(own):
            pipeline.transformer = fused = fuse(own)
            if hasattr(own, "visit"):  # it takes turns on the GPU with the encoder
                fused.visit = Turn(fused, [], own.visit.device)
        try:
            yield
        finally:
            pipeline.transformer, pipeline.reuse = own, NO_REUSE
