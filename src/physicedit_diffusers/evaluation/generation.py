"""Making a run's images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ..editing.pipeline import PhysicEditPipeline
from ..editing.speed.presets import checked_reuse
from ..fitting.footprint import Work
from ..fitting.loading import load_pipeline
from ..processes import join_processes
from .editor import Editor, needs_check
from .planning import planned_run
from .run import Case, Setup

if TYPE_CHECKING:
    from ..critic import Critic


@dataclass
class Outcome:
    """Of this process's share of the cases."""

    made: int
    found: int
    faults: dict[str, str]
    """By case id, why there is no image."""
    unchecked: dict[str, str] = field(default_factory=dict)
    """By case id, why the critic has not finished with an image."""


def generate(
    folder: Path,
    setup: Setup,
    limit: int | None = None,
    device: str | None = None,
    load: Callable[[], PhysicEditPipeline] | None = None,
    critic: "Critic | None" = None,
) -> Outcome:
    """Make the images that `folder` lacks. `load` can supply a pipeline that was changed in a way of your own.

    Under `accelerate launch`, each process takes a fixed share and never waits for another's images.
    """
    rank, processes, own_device, part = join_processes()
    part()
    checked_reuse("fast", setup.reuse)
    if critic:
        setup = setup.model_copy(update={"critic": critic.model, "attempts": critic.attempts})
    elif setup.critic:
        raise ValueError(f"These settings name the critic {setup.critic}. Pass it as `critic=Critic(...)`.")

    with planned_run(folder, setup, limit, quiet=rank > 0) as (run, cases):
        share = cases[rank::processes]
        made = {case.id for case in share if not case.fault and run.image(case)}
        done = {case.id for case in share if case.id in made and not (critic and needs_check(run.record(case), critic))}
        outcome = Outcome(0, len(made), {case.id: case.fault for case in share if case.fault})
        if not (todo := [case for case in share if not (case.fault or case.id in done)]):
            return outcome
        editor = Editor(run, load() if load else _load(setup, cases, device or own_device))
        for case in tqdm(todo, "Editing", len(done) + len(todo), initial=len(done), unit="case", disable=rank > 0):
            if case.id not in made and (fault := editor.make(case)):
                outcome.faults[case.id] = fault
                continue
            outcome.made += case.id not in made
            if critic and (cause := editor.check(case, critic)):
                outcome.unchecked[case.id] = cause
    return outcome


def _load(setup: Setup, cases: list[Case], device: str | None) -> PhysicEditPipeline:
    reuse = checked_reuse(setup.speed or "exact", setup.reuse)
    work = Work(setup.speed, photos=max(len(case.sources) for case in cases), stores_keys=reuse.source_interval > 1)
    pipe = load_pipeline(setup.base, setup.checkpoint, work, device, weight_name=setup.weight_name)
    pipe.reuse = reuse
    return pipe
