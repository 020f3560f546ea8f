"""A person's corrections, from one YAML file that a build reads and never writes."""

import unicodedata
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from ...principles import Text
from ...settings import Settings, read_yaml
from .store import Corrections

REASONING = ("first_state_prompt", "middle_transition_prompt", "final_state_prompt")
TEXTS = ("instruction", *REASONING)


def _from_clock(time: Any) -> Any:
    """YAML reads 1:05 as 65, but 0:05 as text."""
    minutes, colon, seconds = str(time).partition(":")
    return 60 * int(minutes) + float(seconds) if colon else time


Seconds = Annotated[float, BeforeValidator(_from_clock), Field(ge=0, allow_inf_nan=False)]


class Override(Settings):
    clip: str = ""
    action: Literal["keep", "drop"] | None = None
    trim: tuple[Seconds, Seconds] | None = None
    transition: Text | None = None
    instruction: Text | None = None
    first_state_prompt: Text | None = None
    middle_transition_prompt: Text | None = None
    final_state_prompt: Text | None = None
    note: str | None = None

    @field_validator("trim")
    @classmethod
    def _runs_forwards(cls, trim: tuple[float, float] | None) -> tuple[float, float] | None:
        if trim and trim[0] >= trim[1]:
            raise ValueError("must be [start, end] in seconds, with the start before the end")
        return trim

    @property
    def texts(self) -> dict[str, str]:
        return self.model_dump(include=set(TEXTS), exclude_none=True)

    @property
    def changes(self) -> str:
        """In words, for the card. The note stays private."""
        made = {
            "kept": self.action == "keep",
            "trimmed": self.trim,
            "relabelled": self.transition,
            "instruction rewritten": self.instruction,
            "reasoning rewritten": self.texts.keys() & REASONING,
        }
        return ", ".join(change for change, is_made in made.items() if is_made)

    def updated(self, later: "Override") -> "Override":
        return self.model_copy(update=later.model_dump(exclude_unset=True))


NO_OVERRIDE = Override()


class Overrides:
    """A list of entries. A later one for the same clip changes the keys that it has, so corrections can be appended."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.entries: dict[str, Override] = {}
        entries = (read_yaml(path) if path and path.exists() else None) or []
        if not isinstance(entries, list):
            raise ValueError(f"{path} must be a list, in which each entry starts with `- clip: ID`.")
        for number, values in enumerate(entries, 1):
            entry = Override.check(values, f"{path}, entry {number}")
            if not entry.clip:
                raise ValueError(f"{path}, entry {number}: `clip` is missing.")
            self.entries[_spelling(entry.clip)] = self._own(entry.clip).updated(entry)

    def of(self, row_id: str) -> Override:
        """An event has its own entry's values, and for the rest its take's."""
        if not self.entries:
            return NO_OVERRIDE
        return self._own(take_of(row_id)).updated(self._own(row_id))

    def adds_event(self, take: str, number: int) -> bool:
        return self._own(f"{take}#{number}").trim is not None

    def check_names(self, ids: Collection[str], gone: Collection[str]) -> None:
        """Refuse an entry for no clip. One that drops a clip which is `gone` has done its job."""
        if not self.entries:
            return
        known, gone = set(map(_spelling, ids)), set(map(_spelling, gone))
        for name, entry in self.entries.items():
            if take_of(name) not in known and not (entry.action == "drop" and take_of(name) in gone):
                hint = "".join(f" Did you mean `{match}`?" for match in get_close_matches(name, known, n=1))
                raise ValueError(f"{self.path} names `{entry.clip}`, which is no clip of this build.{hint}")

    def list_corrections(self) -> Corrections:
        corrected = [name for name, entry in self.entries.items() if entry.action or entry.changes]
        return Corrections(path=self.path and self.path.resolve(), clips=corrected)

    def check_covers(self, earlier: Corrections, ids: Collection[str]) -> None:
        """Refuse to forget the last build's corrections, unless their entries were removed from the same file."""
        if self.path and self.path.exists() and self.path.resolve() == earlier.path:
            return
        present = set(map(_spelling, ids))
        if missing := [name for name in earlier.clips if take_of(name) in present and name not in self.entries]:
            raise ValueError(
                f"The last build corrected or dropped {len(missing):,} clips by {earlier.path}, such as {missing[0]}, "
                f"and this one would not. Pass --overrides with that file. To undo a correction, remove its entry "
                f"there, or add `- clip: {missing[0]}` to this build's overrides file."
            )

    def check_events(self, counts: dict[str, int]) -> None:
        """Refuse an entry for an event that its take lacks. `counts` has each take's number of events."""
        counts = {_spelling(take): count for take, count in counts.items()}
        for name, entry in self.entries.items():
            count = counts.get(take := take_of(name))
            says_something = entry.action or entry.changes
            if count and name != take and says_something and name not in event_ids(take, count):
                rows = ", ".join(event_ids(take, count))
                raise ValueError(f"{self.path} names `{entry.clip}`, but that clip has only: {rows}.")

    def _own(self, name: str) -> Override:
        return self.entries.get(_spelling(name), NO_OVERRIDE)


def event_ids(take: str, count: int) -> list[str]:
    return [take] if count == 1 else [f"{take}#{number}" for number in range(1, count + 1)]


def take_of(row_id: str) -> str:
    """The id of the file that a row comes from."""
    take, mark, number = row_id.rpartition("#")
    return take if mark and number.isdecimal() else row_id


def _spelling(name: str) -> str:
    """macOS stores an accent apart from its letter, and Windows users type backslashes."""
    return unicodedata.normalize("NFC", name.strip().replace("\\", "/"))
