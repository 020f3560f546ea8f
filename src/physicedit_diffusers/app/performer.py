"""From an entry to its saved result, with further attempts if there is a critic."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from PIL import Image

from ..editing.images.photos import open_original
from ..editing.public_fields import filter_record
from ..jobs.results import read_record
from .editor import Stream
from .files import delete
from .history import Entry
from .jobs import Update
from .pictures import Picture
from .queue import Queue

if TYPE_CHECKING:
    from ..critic import Critic, Review


@dataclass
class Performer:
    stream: Stream
    queue: Queue
    critic: "Critic | None" = None

    def edit(self, entry: Entry) -> None:
        options = entry.job.options
        with self.queue.turn(entry):
            shared = entry.variant_of.whole_reasoning if entry.variant_of and not options.plain else ""
            image, last = self._compute(entry, options.reasoning or shared)
        self._keep(entry, image, last)
        if self.critic and not options.plain:
            self._refine(entry, self.critic, image, last)

    def check(self, entry: Entry, result: Picture, reasoning: str, review: "Review | None") -> None:
        """Go on from a result that the critic left unchecked, without making it again."""
        assert self.critic
        record = read_record(result.file) or {}
        image, last = open_original(result.file), Update(reasoning=reasoning, form=record["form"])
        with self.queue.turn(entry):
            entry.latest = last
        self._keep(entry, image, last, review)
        self._refine(entry, self.critic, image, last)

    def _compute(self, entry: Entry, reasoning: str, label: str = "") -> tuple[Image.Image, Update]:
        job = replace(entry.job, options=entry.job.options.model_copy(update={"reasoning": reasoning}))
        self._show(entry, Update("Starting", reasoning=reasoning), label)
        with closing(self.stream(job)) as updates:
            for update in updates:  # to their end, or ZeroGPU would take the edit for cancelled
                if update.error is None:
                    self._show(entry, update, label)
        if update.result is None:
            raise ValueError(update.error)
        return update.result, update

    def _show(self, entry: Entry, update: Update, label: str = "") -> None:
        """Once there is a result, the entry keeps the reasoning that made it."""
        with self.queue.history.lock:
            entry.stop_if_ended()
            reasoning = entry.latest.reasoning if entry.result else update.reasoning
            entry.latest = replace(update, status=label + update.status, reasoning=reasoning, result=None)

    def _keep(self, entry: Entry, image: Image.Image, last: Update, review: "Review | None" = None) -> None:
        job = entry.job
        record = job.options.model_dump() | {"reasoning": last.reasoning, "form": last.form, "masked": bool(job.mask)}
        record |= {"references": [job.reference.name] if job.reference else []}
        record |= {"review": review.model_dump()} if review else {}
        record = filter_record(record, job.options.embed_prompt)
        result = self.queue.history.pictures.add_result(image, job.photo, record)
        with self.queue.history.lock:
            if unused := result if entry.ended.is_set() else entry.result:
                delete(unused.folder)
            entry.stop_if_ended()
            entry.result, entry.review = result, review
            entry.latest = replace(entry.latest, reasoning=last.reasoning, sketch=None)

    def _refine(self, entry: Entry, critic: "Critic", image: Image.Image, last: Update) -> None:
        from ..critic import Attempt  # late, since only a critic needs the `openai` package
        from ..llm import cancel_requests_on

        checking = Update(f"{critic.name} is checking the result", progress=1)

        def edit_again(reasoning: str) -> Attempt:
            label = f"Attempt {entry.review.attempts + 1} of {critic.attempts}. " if entry.review else ""
            with self.queue.turn(entry):
                image, _ = self._compute(entry, reasoning, label)
            self._show(entry, checking, label)
            return Attempt(image, reasoning)

        def keep(best: Attempt) -> None:
            self._keep(entry, best.image, replace(last, reasoning=best.reasoning or ""), best.review)

        self._show(entry, checking)
        first = Attempt(image, last.reasoning, entry.review)
        with cancel_requests_on(entry.ended):
            critic.refine(entry.job.photos, entry.job.options.instruction, first, edit_again, keep)
