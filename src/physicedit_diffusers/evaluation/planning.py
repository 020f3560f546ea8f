"""Starting or resuming a run: choosing its cases and copying their inputs into its folder."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from PIL import Image

from ..atomic import atomic_path
from ..editing.hub.sources import is_hub_id
from ..fitting.files import ModelFiles, find_model
from .benchmarks import BENCHMARKS
from .benchmarks.base import Entry
from .benchmarks.fetching import inside
from .controls import add_donors, swap_instructions
from .occupancy import Occupancy
from .pixels import UNREADABLE, is_whole, open_picture, save_picture
from .resuming import differences
from .run import Case, Donor, Manifest, Run, Setup, digest, for_each

SOFTWARE = ("physicedit-diffusers", "diffusers", "transformers", "torch")


@contextmanager
def planned_run(
    folder: Path, setup: Setup, limit: int | None = None, quiet: bool = False
) -> Iterator[tuple[Run, list[Case]]]:
    """The run in `folder`, and the cases that are asked for. Meanwhile, others may join it only with equal settings."""
    benchmark = BENCHMARKS[setup.benchmark]
    if not (data := setup.data or benchmark.default_data):
        raise ValueError("Name the dataset with --data: a folder or a Hub id.")
    is_hub_id(data)  # refuses a mistyped path
    if any(folder.glob("[!.]*")) and not (folder / "run.json").exists():
        raise ValueError(f"{folder} holds other files. Choose a new or empty folder.")
    setup, files = benchmark.complete(setup, data), find_model(setup.base, setup.checkpoint, setup.weight_name)
    manifest = Manifest(setup=setup, weights=files.identities(), software={name: version(name) for name in SOFTWARE})

    with Occupancy(folder, digest(f"{limit} of {data}".encode())) as occupancy:
        with occupancy.turn:
            run = _claim(folder, manifest, files, occupancy.has_others())
            occupancy.join()
        entries = benchmark.read(data, setup)
        _check_entries(entries, data)
        if setup.wrong_instruction:
            entries = swap_instructions(entries)
        if setup.wrong_features:
            entries = add_donors(entries)
        chosen = _copy_all_inputs(choose(entries, limit), run, quiet)
        with occupancy.turn:
            run = Run(folder)  # another process may have listed cases since
            run.set_cases(_merge_cases(run, chosen, entries, data, occupancy.has_other_tasks()))
            benchmark.write_index(run)
        yield run, chosen


def choose(entries: list[Entry], limit: int | None) -> list[Entry]:
    """The first `limit` when the groups take turns, so a small run covers them all and a larger one extends it."""
    seen: Counter[tuple[str, ...]] = Counter()

    def turn(entry: Entry) -> int:
        seen[entry.case.groups] += 1
        return seen[entry.case.groups]

    return sorted(entries, key=turn)[:limit]


def _claim(folder: Path, manifest: Manifest, files: ModelFiles, is_shared: bool) -> Run:
    """A run's settings are fixed once it has an image, and while any process works on it."""
    run = Run(folder) if (folder / "run.json").exists() else None
    if run is None or not (is_shared or any(map(run.image, run.cases))):
        return Run.create(folder, manifest)
    if changes := differences(run.manifest, manifest, files):
        tense = "is being" if is_shared else "was"
        raise ValueError(f"{folder} {tense} made with {'; '.join(changes)}. Choose a new folder.")
    if run.manifest.version < manifest.version:
        return Run.create(folder, manifest.model_copy(update={"software": run.manifest.software}))
    return run


def _merge_cases(run: Run, chosen: list[Case], entries: list[Entry], data: str, is_shared: bool) -> list[Case]:
    """In the benchmark's order: the chosen cases, and any other that has an image or may be getting one."""
    fixed = {case.id: case for case in run.cases if run.image(case) or (is_shared and not case.fault)}
    if changed := [case.id for case in chosen if fixed.get(case.id, case) != case]:
        raise ValueError(f"The case {changed[0]} has changed since {run.folder} began on it. Choose a new folder.")
    known = fixed | {case.id: case for case in chosen}
    listed = [known.pop(entry.case.id) for entry in entries if entry.case.id in known]
    if known:
        raise ValueError(f"{run.folder} holds the case {min(known)}, which {data} lacks. Choose a new folder.")
    return listed


def _check_entries(entries: list[Entry], data: str) -> None:
    if not entries:
        raise ValueError(f"{data} holds no cases of this benchmark.")
    for name, count in Counter(inside(entry.case.image) for entry in entries).items():
        if count > 1:
            raise ValueError(f"{data} lists a case twice: {count} results would go to {name}.")


def _copy_all_inputs(entries: list[Entry], run: Run, quiet: bool) -> list[Case]:
    """Each write is atomic and the same whoever makes it, so all processes do this at once."""
    earlier, by_id = {case.id: case for case in run.cases}, {entry.case.id: entry for entry in entries}
    cases, label = [entry.case for entry in entries], None if quiet else "Copying inputs"
    return list(for_each(lambda case: _copy_inputs(by_id[case.id], run, earlier.get(case.id)), cases, label).values())


def _copy_inputs(entry: Entry, run: Run, earlier: Case | None) -> Case:
    try:
        sources = [_copy(load(), run.folder) for load in entry.sources]
        target = _copy(entry.target(), run.folder) if entry.target else None
        case = entry.case.model_copy(update={"sources": sources, "target": target})
        if donor := entry.donor:
            copies = [_copy(load(), run.folder) for load in donor.sources]
            case.donor = Donor(id=donor.case.id, instruction=donor.case.instruction, sources=copies)
        for path, load in entry.copies.items():
            if not is_whole(run.folder / path) or (case != earlier and not run.image(case)):
                save_picture(open_picture(load()), run.folder / path)
    except (ValueError, FileNotFoundError) as error:
        return entry.case.model_copy(update={"fault": f"its input cannot be read: {error}"})
    return case


def _copy(content: bytes, folder: Path) -> str:
    path = folder / "inputs" / digest(content)
    try:
        with Image.open(io.BytesIO(content)) as image:
            path = path.with_suffix(f".{image.format}".lower())
            if not (is_there := path.exists() and path.stat().st_size == len(content)):
                image.load()  # a file that was cut short shows only now
    except UNREADABLE as error:
        raise ValueError("it is no image, or a damaged or huge one") from error
    if not is_there:
        with atomic_path(path) as draft:
            draft.write_bytes(content)
    return f"inputs/{path.name}"
