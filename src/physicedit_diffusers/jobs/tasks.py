"""Jobs with the names that their results may take, in an order in which a result comes before its further edits."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import product
from pathlib import Path

from .integrity import is_cut_result
from .job import Job
from .naming import TAG_LENGTH, as_words, below, key_of, marked, named, real
from .results import RESULT_FORMATS, read_record


@dataclass(eq=False)
class Result:
    """One picture that a job makes."""

    task: "Task"
    seed: int
    usual: Path | None = None  # None where the name is not this result's alone
    path: Path | None = None  # where it lies, once that is known
    reasoning: str | None = None  # if this run made it; its file may not hold the text

    @property
    def seed_mark(self) -> str:
        return f"seed{self.seed}" if self.task.job.variants > 1 else ""

    @property
    def asked(self) -> Path:
        """The name that people expect, by which another row can edit it."""
        if output := self.task.job.output:
            return _list_output_files(self.task.job, output)[self.seed - self.task.job.seed]
        return named(self.task.folder, self.task.source.stem, self.seed_mark, suffix=self.task.job.suffix)

    def own_name(self, fingerprint: str, with_prompt: bool) -> Path:
        """A name that no other job has."""
        task = self.task
        marks = as_words(task.origin), as_words(task.job.instruction.lower()) * with_prompt, fingerprint[:TAG_LENGTH]
        return named(task.folder, task.source.stem, *marks, suffix=task.job.suffix)

    def possible_names(self, fingerprint: str) -> list[Path]:
        """Where an earlier run, with more or fewer other jobs or variants, may have put it."""
        if self.task.job.output:
            return [self.asked]
        folder, source, marks = self.task.folder, self.task.source, ("", f"seed{self.seed}")
        stems = product((source.stem, source.name), marks)
        plain = (named(folder, stem, mark, suffix=self.task.job.suffix) for stem, mark in stems)
        return [*plain, self.own_name(fingerprint, True), self.own_name(fingerprint, False)]


@dataclass(eq=False)
class Task:
    job: Job
    source: Path  # the photo's name, below the list's folder
    folder: Path  # of its results
    origin: str = ""  # the photo's folder, where `folder` does not tell it
    may_replace: bool = False  # `-o` names its file
    results: list[Result] = field(default_factory=list)
    made_by: dict[Path, Result] = field(default_factory=dict)  # those of its photos that are other jobs' results

    def photos(self) -> list[Path]:
        """Where they lie now."""
        for photo, result in self.made_by.items():
            if result.path is None:
                raise ValueError(f"It edits {photo}, which could not be made.")
        return [(photo in self.made_by and self.made_by[photo].path) or photo for photo in self.job.photos]


def plan_tasks(jobs: list[Job], output: Path, home: Path | None, photo_directory: Path | None = None) -> list[Task]:
    """`home` is the list's directory, if there is a list. Results keep their photos' subdirectories below it, or below
    `photo_directory`. A row that repeats another is one task."""
    tasks = [
        _task(job, output, home, photo_directory) for job in dict.fromkeys(_with_outputs_as_photos(jobs, output, home))
    ]
    _link(tasks if home else [])
    _give_names(tasks)
    return _in_order(tasks)


def share_of(tasks: list[Task], rank: int, processes: int) -> list[Task]:
    """One process's tasks. Those that are linked by their results stay together."""
    group_of = {task: [task] for task in tasks}
    for task in tasks:
        for parent in task.made_by.values():
            if (kept := group_of[parent.task]) is not (joining := group_of[task]):
                kept += joining
                group_of.update(dict.fromkeys(joining, kept))
    groups = list({id(group): group for group in group_of.values()}.values())
    own = {task for group in groups[rank::processes] for task in group}
    return [task for task in tasks if task in own]


def _task(job: Job, output: Path, home: Path | None, photo_directory: Path | None) -> Task:
    if job.output and job.output.suffix.lower() not in RESULT_FORMATS:
        raise ValueError(f"{job.output} must end in {', '.join(RESULT_FORMATS)}.")
    if home is None:
        origin, source = real(job.image.parent).name, job.image.relative_to(photo_directory or job.image.parent)
        task = Task(job, source, output / source.parent, origin, job.output is not None and job.variants == 1)
    else:
        holds_the_list = real(home).is_relative_to(real(output))
        is_a_result = not holds_the_list and real(job.image.parent).is_relative_to(real(output))
        source = below(output if is_a_result else home, job.image)
        task = Task(job, source, output / source.parent)
    task.results = [Result(task, seed) for seed in job.seeds]
    return task


def _with_outputs_as_photos(jobs: list[Job], output: Path, home: Path | None) -> Iterator[Job]:
    """A photo that is not beside the list, and has the name in another row's `output` cell, is that row's result."""
    files = {job.output: _list_output_files(job, job.output) for job in jobs if home and job.output}
    outputs = {home / file.relative_to(output): file for names in files.values() for file in names if home}
    ambiguous = {
        spelling: ", ".join(file.name for file in names)
        for name, names in files.items()
        for spelling in (name, (home or output) / name.relative_to(output))
        if len(names) > 1
    }
    for job in jobs:
        if photo := next((photo for photo in job.photos if photo in ambiguous and not photo.exists()), None):
            raise ValueError(f"A row edits {photo}, which another row makes as variants. Name one: {ambiguous[photo]}.")
        *references, image = (
            outputs[photo] if outputs.get(photo, job.output) != job.output and not photo.exists() else photo
            for photo in job.photos
        )
        yield job.model_copy(update={"image": image, "reference": tuple(references)})


def _list_output_files(job: Job, output: Path) -> list[Path]:
    return [marked(output, f"seed{seed}") for seed in job.seeds] if job.variants > 1 else [output]


def _link(tasks: list[Task]) -> None:
    makers: dict[str, list[Result]] = defaultdict(list)
    for task in tasks:
        own_photos = set(map(key_of, task.job.photos))
        for result in task.results:
            if (key := key_of(result.asked)) not in own_photos:
                makers[key].append(result)
    for task in tasks:
        for photo in task.job.photos:
            found = makers.get(key_of(photo), [])
            if not found or (photo.exists() and read_record(photo) is None and not is_cut_result(photo)):
                continue
            if len(found) > 1:
                raise ValueError(f"Several rows make a {photo}. Give the one that is meant an `output`.")
            task.made_by[photo] = found[0]


def _give_names(tasks: list[Task]) -> None:
    """A result keeps the name that it asks for unless an input or another result has it too."""
    files = (path for task in tasks for path in (*task.job.photos, task.job.mask) if path and path not in task.made_by)
    inputs = {mark for path in files for mark in _marks_of(path)}
    askers: dict[str, list[Result]] = defaultdict(list)
    # A further edit of `a.png` leaves that name to the result that it edits.
    results = [
        result
        for task in tasks
        for result in task.results
        if task.job.output or key_of(result.asked) not in map(key_of, task.made_by)
    ]
    for result in results:
        askers[key_of(result.asked)].append(result)

    for rivals in askers.values():
        suffixes = Counter(result.task.source.suffix.lower() for result in rivals)
        if len(chosen := [result for result in rivals if result.task.job.output]) > 1:
            raise ValueError(f"Two jobs would write {chosen[0].asked}. Give each its own `output`.")
        for result in rivals:
            source = result.task.source
            if result in chosen or len(rivals) == 1:
                result.usual = result.asked
            elif suffixes[source.suffix.lower()] == 1:  # a.jpg beside a.heic
                longer = named(result.task.folder, source.name, result.seed_mark, suffix=result.task.job.suffix)
                result.usual = None if key_of(longer) in askers else longer
            if result.usual and not inputs.isdisjoint(_marks_of(result.usual)):
                if result in chosen:
                    raise ValueError(f"{result.usual} is an input, and inputs are never overwritten. Choose another.")
                result.usual = None


def _marks_of(path: Path) -> set[object]:
    """Two paths to one file share a mark."""
    try:
        status = path.stat()
    except OSError:
        return {real(path)}
    return {real(path), (status.st_dev, status.st_ino)} if status.st_ino else {real(path)}


def _in_order(tasks: list[Task]) -> list[Task]:
    """Within each round of edits, those of one model are together, since loading takes long."""
    models = {model: place for place, model in enumerate(dict.fromkeys(task.job.model for task in tasks))}
    places = {task: (models[task.job.model], place) for place, task in enumerate(tasks)}
    sorter = TopologicalSorter({task: [result.task for result in task.made_by.values()] for task in tasks})
    try:
        sorter.prepare()
    except CycleError as error:
        circle = ", ".join(str(task.job.image) for task in error.args[1][1:])
        raise ValueError(f"These rows edit each other's results, so none can come first: {circle}.") from error
    ordered: list[Task] = []
    while ready := sorter.get_ready():
        ordered += sorted(ready, key=places.__getitem__)
        sorter.done(*ready)
    return ordered
