"""A critic's work on result files. Each is saved before it is checked, so a rerun goes on from the file."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..critic import Attempt, Critic, Review
from ..editing.public_fields import filter_record
from ..terminal import say
from .editor import Editor
from .integrity import is_untouched
from .naming import TAG_LENGTH, marked
from .results import read_record, replace_record, save_result
from .tasks import Result

OUTAGE = 3  # results in a row that the critic has failed on, after which it is left alone


@dataclass
class Checker:
    critic: Critic
    failures: int = 0

    @property
    def unchecked(self) -> dict[str, Any]:
        """The review of a result that has only just been made."""
        return Review(critic=self.critic.name, status="unchecked").model_dump()

    def is_done(self, path: Path) -> bool:
        review = _review_in(read_record(path) or {})
        return review is not None and self.critic.is_done(review)

    def check(self, result: Result, path: Path, editor: Editor) -> Review:
        """Leave the best attempt at `path`."""
        from ..editing.images.photos import open_original

        job, photos, record = result.task.job, result.task.photos(), read_record(path) or {}
        if not is_untouched(path):
            raise ValueError(f"{path} may have been retouched, so it is not checked. Delete it to make it again.")
        if self.failures >= OUTAGE:
            return Review(critic=self.critic.name, status="unchecked", error="The critic keeps failing.")
        saved = Attempt(open_original(path), result.reasoning or record.get("reasoning"), _review_in(record))

        def edit_again(reasoning: str) -> Attempt:
            say(f"Trying again with: {reasoning}")
            (image,), _ = editor.edit(job, editor.open(job, photos), [result.seed], reasoning)
            return Attempt(image, reasoning)

        def save(best: Attempt) -> None:
            nonlocal saved
            assert best.review is not None
            was_delivered = "review" not in record  # by a run without a critic
            if was_delivered and best.review.status != "passed":
                shutil.copyfile(path, marked(path, "first", record["fingerprint"][:TAG_LENGTH]))
            record.update(reasoning=best.reasoning, review=best.review.model_dump())
            embedded = filter_record(record, job.embed_prompt)
            if best.image is saved.image:
                replace_record(path, embedded)
            else:
                save_result(best.image, path, embedded | {"form": editor.form}, photos[-1])
            saved = best

        review = self.critic.refine(photos, job.instruction, saved, edit_again, save).review
        assert review is not None
        self.failures = self.failures + 1 if review.status == "unchecked" else 0
        return review


def _review_in(record: dict[str, Any]) -> Review | None:
    return Review.model_validate(record["review"]) if "review" in record else None
