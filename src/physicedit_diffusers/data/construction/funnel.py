"""How many clips each stage let through, and how many still need it."""

from collections import Counter
from dataclasses import dataclass

from ...llm import Usage
from .clips import Clip

STATUSES = ("kept", "rejected", "dropped", "unreadable", "failed", "pending")


@dataclass(frozen=True)
class Step:
    """One stage's line of the funnel."""

    stage: str
    unit: str
    counts: Counter[str]
    """The clips that reached the stage, by their status after it."""
    to_do: int
    """The clips that still need the stage, if all those that wait further up pass."""
    usage: Usage


def funnel(units: dict[str, str], clips: list[Clip], usage: dict[str, Usage]) -> list[Step]:
    """`units` has the stages in order, each with what its work is counted in."""
    steps, going, to_do = [], len(clips), 0
    for stage, unit in units.items():
        counts = Counter(clip.status for clip in clips if clip.stopped_at == stage)
        going -= counts.total()
        to_do += counts["failed"] + counts["pending"]
        steps.append(Step(stage, unit, counts + Counter(kept=going), to_do, usage[stage]))
    return steps


def describe_funnel(steps: list[Step]) -> str:
    rows = [
        [
            step.stage,
            *(f"{step.counts[status]:,}" for status in STATUSES),
            f"{step.usage.prompt_tokens + step.usage.completion_tokens:,}",
        ]
        for step in steps
    ]
    return "\n".join(
        name.ljust(12) + "".join(cell.rjust(11) for cell in cells)
        for name, *cells in [["stage", *STATUSES, "tokens"], *rows]
    )


def describe_plan(steps: list[Step]) -> str:
    videos, requests = (sum(step.to_do for step in steps if step.unit == unit) for unit in ("videos", "requests"))
    lines = [f"{step.stage:12}{step.to_do:11,} {step.unit}" for step in steps]
    lines.append(f"This run needs {videos:,} videos and at most {requests:,} requests, plus retries.")
    if steps and steps[0].stage == "keyframes" and steps[0].to_do:
        lines.append("That counts one event to a clip. `--stage keyframes` finds them all, at no cost.")
    return "\n".join(lines)
