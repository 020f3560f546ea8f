"""`physicedit edit`: does what is left of a run's tasks, and writes one's results while it computes the next."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image
from tqdm import tqdm

from ..editing.public_fields import filter_record
from ..processes import join_processes
from ..terminal import printable, say
from .editor import Editor, LoadingError
from .fingerprints import file_digest
from .naming import key_of
from .progress import Progress
from .results import read_record, replace_record
from .sheets import Sheet, sheets_of
from .shelf import DiskError, Shelf, check_disk
from .tasks import Result, Task, share_of

if TYPE_CHECKING:
    from .checking import Checker

MAX_CHAIN = 50  # instructions that a record keeps
Made = tuple[Result, Image.Image, dict[str, Any]]  # a picture and its record, not yet written


def run_tasks(tasks: list[Task], shelf: Shelf, device: str | None = None, checker: "Checker | None" = None) -> bool:
    """Do this process's share, and return whether all of it went well."""
    rank, processes, own_device, part = join_processes()
    for model in dict.fromkeys(task.job.model for task in tasks):
        shelf.fingerprints.of_model(model)  # a mistyped model ends the run before any work
    own = share_of(tasks, rank, processes)
    progress = Progress(len(own), f"Process {rank}: " if processes > 1 else "")
    editor = Editor([task.job for task in tasks], own_device or device)
    taken = {key_of(result.usual) for task in tasks for result in task.results if result.usual}
    try:
        Runner(shelf, editor, progress, checker, taken).run(own)
    finally:
        went_well = progress.finish()
    part()  # a process that ended with an error would have the launcher stop the others
    return went_well


class Runner:
    def __init__(
        self, shelf: Shelf, editor: Editor, progress: Progress, checker: "Checker | None", taken: set[str]
    ) -> None:
        self.shelf, self.editor, self.progress, self.checker, self.taken = shelf, editor, progress, checker, taken
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def run(self, tasks: list[Task]) -> None:
        left: dict[Task, None] = {}
        for task in tqdm(tasks, "Looking for finished results", unit="job", delay=2, leave=False):
            if any(result.task in left for result in task.made_by.values()) or not self._is_finished(task):
                left[task] = None
            else:
                self.progress.note(task, "already finished")
        with self._writer:  # which also finishes its file after Ctrl-C
            for number, task in enumerate(left, start=len(tasks) - len(left) + 1):
                with self._failing_alone(task):
                    self._do(task, number)
            self._wait()

    def _is_finished(self, task: Task) -> bool:
        with suppress(OSError, ValueError, MemoryError):  # reported when its turn comes
            steps = self._missing, self._unchecked, self._find_embedded_prompts, self._missing_sheets
            return not any(find_remaining(task) for find_remaining in steps)
        return False

    def _do(self, task: Task, number: int) -> None:
        if task.made_by or (self._writing and self._writing.done()):
            self._wait()
        self.progress.note(task, "already finished")
        with self.shelf.lock(task) as locks:
            made = self._edit(task, missing, number) if (missing := self._missing(task)) else []
            self._wait()
            if self.checker is None:
                self._writing = self._writer.submit(self._deliver, task, made, locks.pop_all())
                return
            self._put(task, made)
            self._check(task, self.checker, None if made else number)
            self._deliver(task, [], locks.pop_all())

    def _missing(self, task: Task) -> list[Result]:
        for result in task.results:
            result.path = None if self.shelf.overwrite else self.shelf.find(result)
        return [result for result in task.results if result.path is None]

    def _unchecked(self, task: Task) -> dict[Result, Path]:
        paths = {result: result.path for result in task.results if result.path}
        return {result: path for result, path in paths.items() if self.checker and not self.checker.is_done(path)}

    def _find_embedded_prompts(self, task: Task) -> dict[Path, dict[str, Any]]:
        """The records that an earlier run wrote with text that this job omits."""
        paths = [result.path for result in task.results if result.path and not task.job.embed_prompt]
        return {path: record for path in paths if "instruction" in (record := read_record(path) or {})}

    def _missing_sheets(self, task: Task) -> dict[Path, Sheet]:
        return {path: sheet for sheet in sheets_of(task) if (path := sheet.place(self.taken))}

    def _edit(self, task: Task, missing: list[Result], number: int) -> list[Made]:
        """Every refusal comes before the work."""
        places = [self.shelf.place_for(result) for result in missing]
        job, folder = task.job, places[0].parent
        records = [self._record(result) for result in missing]
        photos = self.editor.open(job, task.photos())
        check_disk(folder, math.prod(photos[-1].size) * len(missing))
        self.progress.start(task, number)
        images, reasoning = self.editor.edit(job, photos, [result.seed for result in missing], job.reasoning)
        computed = {"reasoning": reasoning, "form": self.editor.form}
        return list(zip(missing, images, (record | computed for record in records), strict=True))

    def _record(self, result: Result) -> dict[str, Any]:
        task, job, photo = result.task, result.task.job, result.task.photos()[-1]
        before = read_record(photo) or {}
        chain = before.get("instructions") or [before.get("instruction")]
        earlier = [text for text in chain if isinstance(text, str)] if isinstance(chain, list) else []
        return {
            "instruction": job.instruction,
            "instructions": [*earlier, job.instruction][-MAX_CHAIN:],
            "source": photo.name,
            "source_digest": file_digest(photo),
            "references": [path.name for path in task.photos()[:-1]],
            "seed": result.seed,
            **job.options,
            "speed": job.speed,
            "loras": [Path(name).name for name in job.lora],
            "lightning": job.lightning,
            "masked": bool(job.mask),
            "fingerprint": self.shelf.fingerprints.of(result),
        } | ({"review": self.checker.unchecked} if self.checker else {})

    def _put(self, task: Task, made: list[Made]) -> None:
        for result, image, record in made:
            result.path = self.shelf.put(result, image, filter_record(record, task.job.embed_prompt))
            result.reasoning = record["reasoning"]
            self.progress.note(task, "edited")
            print(printable(result.path), flush=True)

    def _check(self, task: Task, checker: "Checker", number: int | None) -> None:
        for result, path in self._unchecked(task).items():
            if number:
                self.progress.start(task, number)
            review, number = checker.check(result, path, self.editor), None
            say(review)
            if review.status == "unchecked":
                self.progress.note(task, "unchecked", f"{path} is kept, and a rerun checks it. {review.error}")
            elif self.progress.outcomes[task] != "unchecked":
                self.progress.note(task, "edited", "" if review.status == "passed" else f"No attempt at {path} passed.")

    def _deliver(self, task: Task, made: list[Made], locks: ExitStack) -> None:
        with locks, self._failing_alone(task):
            self._put(task, made)
            for path, record in self._find_embedded_prompts(task).items():
                replace_record(path, filter_record(record, with_prompt=False))
            for path, sheet in self._missing_sheets(task).items():
                check_disk(path.parent, 2**20)
                sheet.save(path)
                if sheet.kind == "variants":
                    say(f"The variants are side by side in {path}.")

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    @contextmanager
    def _failing_alone(self, task: Task) -> Iterator[None]:
        """Decoders and torch raise errors of every kind, and none of them says anything about the next photo."""
        try:
            yield
        except (DiskError, LoadingError):
            self.progress.outcomes.pop(task, None)
            raise
        except Exception as error:
            if os.environ.get("PHYSICEDIT_DEBUG"):
                raise
            self.progress.fail(task, error)
