"""Editing one case of a run, and having a critic check it."""

import time
from typing import TYPE_CHECKING, Any

import torch
from PIL import Image

from ..editing.compat import execution_device
from ..editing.images.colour import to_srgb
from ..editing.method.conditioning import with_transition
from ..editing.pipeline import PhysicEditPipeline
from ..fitting.loading import form_of
from .pixels import open_picture, open_stored, save_picture
from .run import Case, Donor, Record, Run, digest

if TYPE_CHECKING:
    from ..critic import Critic

REFUSALS = (ValueError, OSError, FloatingPointError, torch.OutOfMemoryError)


class NoEdit(Exception):
    """The pipeline refused one case, or failed on it."""


class Editor:
    def __init__(self, run: Run, pipe: PhysicEditPipeline) -> None:
        """A smaller machine may get the compact model, whose images must not be scored together with others."""
        self.run, self.pipe = run, pipe
        pipe.set_progress_bar_config(disable=True)
        self._num_queries = pipe.transition_adapter.config.num_queries if pipe.transition_adapter else 0
        if run.setup.wrong_features and not self._num_queries:
            raise ValueError("This model was trained without transition queries, so it has no features to swap.")
        self._form = form_of(pipe)
        forms = {record.form for case in run.cases if run.image(case) and (record := run.record(case))}
        if other := next(iter(forms - {None, self._form}), None):
            raise ValueError(
                f"{run.folder} was made with the model in {other}, and here it is in {self._form}. Choose a new folder."
            )

    def make(self, case: Case) -> str | None:
        """Write the case's image and record, or return why there is none."""
        try:
            self._store(case, *self._edit(case, self.run.setup.reasoning))
        except NoEdit as fault:
            self.run.write_record(self._blank_record(case).model_copy(update={"fault": str(fault)}))
            return str(fault)
        return None

    def check(self, case: Case, critic: "Critic") -> str | None:
        """Check the stored image and keep any better attempt. Return why the case stays unchecked, if it does."""
        from ..critic import Attempt, Review

        kept = self.run.record(case) or self._blank_record(case)
        review = Review.model_validate(kept.review) if kept.review else None
        first = Attempt(open_picture(self.run.folder / case.image), kept.reasoning, review)
        stored, seconds = first.image, kept.seconds or 0

        def edit_again(reasoning: str) -> Attempt:
            nonlocal seconds
            record, image = self._edit(case, reasoning)
            seconds += record.seconds or 0
            return Attempt(image, record.reasoning)

        def keep(best: Attempt) -> None:
            nonlocal stored
            news = {"reasoning": best.reasoning, "seconds": seconds, "review": best.review and best.review.model_dump()}
            self._store(case, kept.model_copy(update=news), None if best.image is stored else best.image)
            stored = best.image

        try:
            best = critic.refine(self._sources(case), case.instruction, first, edit_again, keep)
        except NoEdit as fault:
            return str(fault)
        return (best.review and best.review.error) or None

    def _edit(self, case: Case, reasoning: bool | str) -> tuple[Record, Image.Image]:
        pipe, setup, record = self.pipe, self.run.setup, self._blank_record(case)
        start = time.perf_counter()
        try:
            sources = self._sources(case)
            text: dict[str, Any] = {"prompt": case.instruction, "reasoning": reasoning}
            if case.donor:
                reasoning = self._written(case, sources, reasoning)
                text = {"prompt_embeds": self._with_features_of(case.donor, case, sources, reasoning)}
            output = pipe(
                image=sources,
                **text,
                num_inference_steps=setup.steps,
                true_cfg_scale=setup.guidance,
                generator=torch.Generator().manual_seed(record.seed),
                transition_queries=setup.transition_queries,
                recurrent_queries=setup.recurrent_queries,
                keep_detail=setup.keep_detail,
            )
        except REFUSALS as error:
            raise NoEdit(str(error) or type(error).__name__) from error
        record.reasoning = reasoning if isinstance(reasoning, str) else output.reasoning[0]
        record.seconds = round(time.perf_counter() - start, 3)
        record.hardware, record.form = _describe_hardware(pipe), self._form
        return record, to_srgb(output.images[0])

    def _written(self, case: Case, sources: list[Image.Image], reasoning: bool | str) -> bool | str:
        """The reasoning that a call would use."""
        if reasoning is True and self.pipe.transition_adapter and self.pipe.transition_adapter.config.reasoning:
            return self.pipe.reason(sources, case.instruction)
        return reasoning

    def _with_features_of(
        self, donor: Donor, case: Case, sources: list[Image.Image], reasoning: bool | str
    ) -> torch.Tensor:
        """The case's states, with the donor's at the queries: the heads read nothing else."""
        pipe = self.pipe
        own, _ = pipe.encode_prompt(case.instruction, sources, reasoning=reasoning)
        other, _ = pipe.encode_prompt(donor.instruction, self._sources(donor), reasoning=self.run.setup.reasoning)
        span = pipe.encoder().layout.query_span(self._num_queries)
        return with_transition(own, span, other[:, span])

    def _store(self, case: Case, record: Record, image: Image.Image | None) -> None:
        """The image comes last, since it marks the case as made. No record ever lies beside another attempt's."""
        run = self.run
        if Run(run.folder).manifest.decisive != run.manifest.decisive:  # some clusters' locks hold on one machine only
            raise FileExistsError(f"Another `generate` has taken {run.folder}, with other settings.")
        if image:
            (run.folder / case.image).unlink(missing_ok=True)
        run.write_record(record)
        if image:
            save_picture(image, run.folder / case.image)

    def _sources(self, case: Case | Donor) -> list[Image.Image]:
        return [open_stored(self.run.folder / path) for path in case.sources]

    def _blank_record(self, case: Case) -> Record:
        return Record(id=case.id, seed=case_seed(self.run.setup.seed, case.id))


def needs_check(record: Record | None, critic: "Critic") -> bool:
    from ..critic import Review

    return not (record and record.review and critic.is_done(Review.model_validate(record.review)))


def case_seed(seed: int, case_id: str) -> int:
    """A case's noise depends on nothing else, so neither do its results on order, limit or processes."""
    return int(digest(f"{seed}/{case_id}".encode())[:12], 16)


def _describe_hardware(pipe: PhysicEditPipeline) -> str:
    device = execution_device(pipe)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return f"{name}, {str(pipe.transformer.dtype).removeprefix('torch.')}"
