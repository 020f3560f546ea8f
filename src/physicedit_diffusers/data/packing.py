"""Packing examples from any source into a folder that `datasets.load_dataset` reads."""

import json
import os
import shutil
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from tqdm import tqdm

from ..atomic import rename_all, write_text
from ..editing.public_fields import REPORT_FILE
from .card import Provenance, is_our_card, write_card
from .shards import KINDS, Example, Footage, Rows, Shard, plan_shards, stored_ids, write_shard
from .video import UnreadableClip

__all__ = ["Example", "Footage", "Outcome", "Provenance", "pack"]

WORKSHOP = ".packing"  # hidden, so that `load_dataset` never takes unfinished work for the dataset


class Outcome(NamedTuple):
    """A line of the report: what became of one clip."""

    id: str
    status: str
    detail: str = ""


class WouldShrink(ValueError):
    """A run would take rows from a finished dataset, and nobody asked for that."""

    def __init__(self, folder: Path, lost: Collection[str], report: Iterable[Outcome] = ()) -> None:
        first = min(lost)
        fates = (": ".join(filter(None, outcome[1:])) for outcome in report if outcome.id == first)
        super().__init__(
            f"{folder} has {len(lost):,} rows that this run would remove, such as {first} "
            f"({next(fates, 'not among the clips of this run')}). It is left as it was. "
            "Mend the cause, choose another folder, or pass --shrink to let them go."
        )


def pack(
    examples: Iterable[Example],
    folder: Path,
    provenance: Provenance,
    left_out: Iterable[Outcome] = (),
    workers: int | None = None,
    may_remove: Collection[str] = (),
) -> list[Outcome]:
    """Write `README.md`, `report.jsonl`, `assets/` and `data/` in `folder`, and return the report.

    Each example ends up `kept` or `unreadable`; `left_out` adds the clips that the caller turned down. Finished shards
    are reused, and a dataset packed here earlier stays whole until the new one replaces it. It loses no row but those
    that are left out as `dropped` or whose ids are in `may_remove`.
    """
    check_destination(folder)
    shards = plan_shards(examples)
    ids = Counter(example.annotation.id for shard in shards for example in shard.examples)
    if repeated := [row_id for row_id, count in ids.items() if count > 1]:
        raise ValueError(f"Row ids must be unique, but {repeated[0]!r} is repeated.")
    left_out = list(left_out)
    must_stay = finished_rows(folder) - {*may_remove, *(each.id for each in left_out if each.status == "dropped")}
    if lost := must_stay - ids.keys():
        raise WouldShrink(folder, lost, left_out)
    workshop = folder / WORKSHOP
    workshop.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(workshop / "lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"Another run is writing to {folder}.") from None
    with lock:
        faults = _write_missing_shards(shards, folder, workers or usable_cores())
        notes = {i: f"changed by a person: {change}" for i, change in provenance.corrections.items()}
        report = [Outcome(i, "kept", notes.get(i, "")) for i in ids if i not in faults]
        report = sorted([*report, *(Outcome(i, "unreadable", fault) for i, fault in faults.items()), *left_out])
        if len(faults) == len(ids):
            first = f" The first is {report[0].id}: {report[0].detail or report[0].status}." if report else ""
            raise ValueError(f"No clip is left to pack ({summarize(report) or 'none was found'}).{first}")
        if lost := must_stay & faults.keys():
            raise WouldShrink(folder, lost, report)
        _finish(shards, folder, provenance, report)
    shutil.rmtree(workshop)
    return report


def check_destination(folder: Path) -> None:
    """Refuse a folder where packing would overwrite someone else's files."""
    if is_our_card(folder / "README.md"):
        return
    for name in ("README.md", REPORT_FILE, "assets", "data"):
        if (folder / name).exists():
            raise ValueError(
                f"{folder} already holds `{name}`, which a dataset would overwrite. Choose another folder."
            )


def read_report(folder: Path) -> list[Outcome]:
    """The report of the dataset in `folder`, which is empty if there is none."""
    lines = (folder / REPORT_FILE).read_bytes().splitlines() if (folder / REPORT_FILE).exists() else []
    try:
        return [Outcome(**json.loads(line)) for line in lines if line.strip()]
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder / REPORT_FILE} is damaged. Delete it, and the next run writes it again.") from error


def finished_rows(folder: Path, split: str = "*") -> set[str]:
    """The ids of the dataset in `folder`, also while a run that was stopped has it half replaced."""
    new, data, old = _stores(folder)
    stores = [old, new] if old.exists() and not data.exists() else [data]
    shards = [stored_ids(path) for store in stores for path in store.glob(f"images/*/{split}-*.parquet")]
    ids = {row_id for shard in shards for row_id in shard or ()}
    if split == "*" and None in shards:  # The rows of a damaged shard still belong to the dataset.
        ids |= {outcome.id for outcome in read_report(folder) if outcome.status == "kept"}
    return ids


def summarize(report: Iterable[Outcome]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in Counter(o.status for o in report).most_common())


def _stores(folder: Path) -> tuple[Path, Path, Path]:
    """Where shards lie: this run's, the finished dataset's, and the latter's while it is being replaced."""
    return folder / WORKSHOP / "new", folder / "data", folder / WORKSHOP / "old"


def _write_missing_shards(shards: list[Shard], folder: Path, workers: int) -> dict[str, str]:
    """Returns why each unreadable example is so, by id."""
    faults: dict[str, str] = {}

    def encode(example: Example) -> Rows:
        try:
            return example.encode()
        except UnreadableClip as error:
            faults[example.annotation.id] = str(error)
            return {}

    def is_done(shard: Shard) -> bool:
        for store in _stores(folder):
            if (store / "images" / shard.name).exists():
                stored, videos = stored_ids(store / "images" / shard.name), store / "videos" / shard.name
                if stored is None or (videos.exists() and stored_ids(videos) is None):
                    return False
                # A clip that failed last time gets another try.
                return not any(encode(example) for example in shard.examples if example.annotation.id not in stored)
        return False

    missing = [shard for shard in shards if not is_done(shard)]
    todo = [example for shard in missing for example in shard.examples]
    total = sum(len(shard.examples) for shard in shards)
    with (
        ThreadPool(workers) as pool,  # unlike an executor, it lets Ctrl-C end a wait for the Hub
        tqdm(desc="Packing", total=total, initial=total - len(todo), unit="clip") as progress,
    ):

        def in_order() -> Iterator[Rows]:
            # Submitting only a few ahead keeps memory flat.
            jobs = (pool.apply_async(encode, [example]) for example in todo)
            ahead = deque(islice(jobs, 2 * workers))
            while ahead:
                ahead.extend(islice(jobs, 1))
                rows = ahead.popleft().get()
                progress.update()
                yield rows

        encoded = in_order()
        for shard in missing:
            write_shard(_stores(folder)[0], shard.name, islice(encoded, len(shard.examples)))
    return faults


def _finish(shards: list[Shard], folder: Path, provenance: Provenance, report: list[Outcome]) -> None:
    """All is written before anything is renamed, so a full disk leaves the earlier dataset whole.

    `data/` leaves in the first rename and returns in the last, so no state in between loads as a dataset.
    """
    new, data, old = _stores(folder)
    earlier = data if data.exists() else old
    names = sorted(Path(kind, shard.name) for shard in shards for kind in KINDS)
    for path in set(new.glob("*/*/*")) - {new / name for name in names}:
        path.unlink()
    reused = {name for name in names if (earlier / name).exists() and not (new / name).exists()}
    for name in reused:
        (new / name).parent.mkdir(parents=True, exist_ok=True)

    card = folder / WORKSHOP / "card"
    files = [path for name in names if (path := (earlier if name in reused else new) / name).exists()]
    write_card(card, folder.resolve().name, files, provenance, Counter(outcome.status for outcome in report))
    write_text(card / REPORT_FILE, "".join(json.dumps(outcome._asdict()) + "\n" for outcome in report))

    moves = [(old / name, new / name) for name in reused]
    if data.exists():
        shutil.rmtree(old, ignore_errors=True)
        moves.insert(0, (data, old))
    rename_all(moves)
    # The card goes first, since it marks the folder as ours. Renaming over a file needs no space.
    for part in ("README.md", REPORT_FILE, *(f"assets/{figure.name}" for figure in card.glob("assets/[!.]*"))):
        (folder / part).parent.mkdir(exist_ok=True)
        (card / part).replace(folder / part)
    new.rename(data)


def usable_cores() -> int:
    # A cluster job may use fewer cores than its machine has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
