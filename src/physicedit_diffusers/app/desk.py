"""Where the page and both APIs order their edits, so that all have the same defaults, checks and queue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import Field

from ..settings import Settings
from . import lightning
from .editor import Stream
from .files import Folder
from .history import Entry, History
from .jobs import MAX_SEED, Job, Options
from .performer import Performer
from .pictures import Picture, Pictures
from .queue import Queue

if TYPE_CHECKING:
    from ..critic import Critic

MAX_VARIANTS = 4
CHECK_INPUT = "Please check the input"


@dataclass
class Offer:
    """What this server can do."""

    can_show_plain: bool = True
    has_lightning: bool = False
    fast: bool = False  # by default
    is_sandbox: bool = False
    has_password: bool = False
    critic: "Critic | None" = None
    quota_seconds: Callable[[Job], int] | None = None  # where the GPU is rationed


class Order(Settings):
    """What the page sends. Pictures are named by their ids."""

    photo: str | None = None
    mask: str | None = None
    reference: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    variants: int = Field(1, ge=1, le=MAX_VARIANTS)
    with_plain: bool = False


@dataclass
class Desk:
    stream: Stream
    folder: Folder
    offer: Offer = field(default_factory=Offer)

    def __post_init__(self) -> None:
        self.pictures = Pictures(self.folder)
        self.history = History(self.pictures)
        self.queue = Queue(self.history)
        self.performer = Performer(self.stream, self.queue, self.offer.critic)

    def options(self, asked: dict[str, Any]) -> Options:
        """The server's defaults fill in what is missing or `None`. Steps or guidance ask for the full model."""
        given = {name: value.strip() if isinstance(value, str) else value for name, value in asked.items()}
        given = {name: value for name, value in given.items() if value not in (None, "")}
        is_tuned = bool(given.keys() & lightning.SETTINGS.keys())
        defaults = {"fast": self.offer.fast, "lightning": self.offer.has_lightning and not is_tuned}
        options = Options.check(defaults | given, CHECK_INPUT)
        if options.plain and not self.offer.can_show_plain:
            raise ValueError("This server has merged the model for speed, so it cannot show the plain one.")
        if options.lightning and not self.offer.has_lightning:
            raise ValueError("This server has not loaded Lightning.")
        return options.model_copy(update=lightning.SETTINGS) if options.lightning else options

    def jobs(self, order: Order) -> list[Job]:
        """A job for each variant, with seeds in a row, and one for the plain base model."""
        if not order.photo:
            raise ValueError("Please add a photo first.")
        mask, reference = (self.pictures.get(each) if each else None for each in (order.mask, order.reference))
        first = Job(self.pictures.get(order.photo), self.options(order.options), mask, reference)
        changes: list[dict[str, Any]] = [
            {"seed": (first.options.seed + n) % (MAX_SEED + 1)} for n in range(order.variants)
        ]
        changes += [{"plain": True, "reasoning": ""}] * order.with_plain
        return [replace(first, options=self.options(order.options | each)) for each in changes]

    def submit(self, visitor: str, order: Order) -> list[Entry]:
        jobs = self.jobs(order)
        if not jobs[0].options.instruction:
            raise ValueError("Please say what should happen, such as: Turn off the lamp.")
        if jobs[0].mask:
            self.pictures.check_mask(jobs[0].mask, jobs[0].photo)  # so that an invalid mask books no GPU
        return self.queue.submit(visitor, jobs, self.performer.edit)

    def submit_once(self, loaders: Mapping[str, Callable[[], Picture]], options: dict[str, Any]) -> Entry:
        """For the APIs, where each call is a visitor of its own. `loaders` store the upload of each role.

        A call that is refused leaves no file behind.
        """
        pictures: dict[str, Picture] = {}
        try:
            for role, load in loaders.items():
                pictures[role] = load()
            order = Order.check({role: each.id for role, each in pictures.items()} | {"options": options}, CHECK_INPUT)
            return self.submit(f"caller of {order.photo}", order)[0]
        finally:
            self.history.delete_unused(pictures.values())

    def is_unchecked(self, entry: Entry) -> bool:
        is_due = self.offer.critic and entry.state == "done" and not entry.job.options.plain
        return bool(is_due and (entry.review is None or entry.review.status == "unchecked"))

    def check_again(self, entry: Entry) -> list[Entry]:
        if not (entry.result and self.is_unchecked(entry)):
            raise ValueError("This edit has nothing left to check.")
        check = partial(self.performer.check, result=entry.result, reasoning=entry.whole_reasoning, review=entry.review)
        return self.queue.submit(entry.visitor, [entry.job], check)

    def discard(self, entry: Entry) -> None:
        self.queue.cancel(entry)
        self.history.remove([entry])
