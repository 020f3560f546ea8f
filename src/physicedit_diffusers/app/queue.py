"""The line for the model. Visitors take turns in it, so that one's variants do not hold up another's edit."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Condition, Thread

import gradio as gr

from .files import NoRoomError
from .history import Entry, History, State
from .jobs import Job, Update

logger = logging.getLogger(__name__)

QUEUE_LENGTH = 16
VISITORS_SHARE = 8


class Queue:
    """Each entry has a thread, which holds the model only within `turn`. So saving and a slow critic delay nobody."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._changed = Condition(history.lock)
        self._rounds: dict[Entry, int] = {}  # of those under way; each round has one edit of each visitor
        self._holder: Entry | None = None

    def submit(self, visitor: str, jobs: list[Job], perform: Callable[[Entry], None]) -> list[Entry]:
        """All the jobs, which are variants of the first, or none."""
        self.history.pictures.folder.refuse_if_full()
        with self._changed:
            own = [number for entry, number in self._rounds.items() if entry.visitor == visitor]
            if len(own) + len(jobs) > VISITORS_SHARE:
                raise NoRoomError(f"You can have {VISITORS_SHARE} edits under way. Wait for some, or cancel them.")
            if len(self._rounds) + len(jobs) > QUEUE_LENGTH + 1:
                raise NoRoomError("The queue is full. Please try again in a moment.")
            first_round = max(own) + 1 if own else min(self._rounds.values(), default=0)
            entries: list[Entry] = []
            for number, job in enumerate(jobs, first_round):
                entries.append(entry := self.history.add(visitor, job, entries[0] if entries else None))
                self._rounds[entry] = number
                arguments = self._run, entry, perform
                Thread(target=entry.context.run, name=f"edit-{entry.id}", args=arguments, daemon=True).start()
            return entries

    def ahead_of(self, entry: Entry) -> int:
        """How many edits have the model before this one, which waits."""
        with self._changed:
            waiting = sorted((each for each in self._rounds if each.state == "waiting"), key=self._rounds.__getitem__)
            return waiting.index(entry) + (self._holder is not None)

    @contextmanager
    def turn(self, entry: Entry) -> Iterator[None]:
        with self._changed:
            entry.stop_if_ended()
            entry.state = "waiting"
            self._changed.wait_for(lambda: entry.ended.is_set() or self.ahead_of(entry) == 0)
            entry.stop_if_ended()
            entry.state, self._holder = "running", entry
        try:
            yield
        finally:
            with self._changed:
                self._holder = None
                self._changed.notify_all()

    def cancel(self, entry: Entry) -> None:
        self._end(entry, "cancelled", "Cancelled.")

    def close(self) -> None:
        with self._changed:
            for entry in list(self._rounds):
                self._end(entry, "failed", "The server has stopped.")

    def _run(self, entry: Entry, perform: Callable[[Entry], None]) -> None:
        try:
            perform(entry)
            self._end(entry, "done", "Done.")
        except Exception as error:
            if not entry.ended.is_set():
                self._end(entry, "failed", _cause(error))

    def _end(self, entry: Entry, state: State, status: str) -> None:
        with self._changed:
            if self._rounds.pop(entry, None) is None:
                return
            if entry.result and state != "done":  # it was being checked, and its picture is worth keeping
                state, status = "done", f"Done, but the checking stopped. {status}"
            entry.latest = Update(status, reasoning=entry.whole_reasoning)
            entry.state, entry.ended_at = state, time.time()
            entry.ended.set()
            self._changed.notify_all()


def _cause(error: Exception) -> str:
    """In words for a visitor, which hold none of the server's paths."""
    if isinstance(error, gr.Error):  # ZeroGPU's, such as a spent quota
        return str(error.message)
    if isinstance(error, ValueError):
        return str(error)
    logger.error("An edit failed.", exc_info=error)
    if isinstance(error, OSError) and error.strerror:
        return f"The server could not read or write a picture: {error.strerror}."
    return f"The server met an error of its own ({type(error).__name__}). Its log has the details."
