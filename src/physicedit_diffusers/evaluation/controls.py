"""Controls, which give each case a part of another. What a case gets does not depend on how many are run."""

from collections import defaultdict
from dataclasses import replace
from random import Random

from .benchmarks.base import Entry


def swap_instructions(entries: list[Entry]) -> list[Entry]:
    """Give each case the instruction of one from another group."""
    cases = [entry.case for entry in entries]
    others = {groups: [c.instruction for c in cases if c.groups != groups] for groups in {c.groups for c in cases}}
    if len(others) < 2:
        raise ValueError("A wrong instruction comes from another category, and this data has only one.")
    return [
        replace(entry, case=case.model_copy(update={"instruction": Random(case.id).choice(others[case.groups])}))
        for entry, case in zip(entries, cases, strict=True)
    ]


def add_donors(entries: list[Entry]) -> list[Entry]:
    """A case's is the next of its group, which asks for a like change. A lone case takes the next of all."""
    if len(entries) < 2:
        raise ValueError("Wrong features come from another case, and this data has only one.")
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.case.groups].append(entry)
    donors = _successors(entries)
    for group in groups.values():
        donors |= _successors(group) if len(group) > 1 else {}
    return [replace(entry, donor=donors[entry.case.id]) for entry in entries]


def _successors(entries: list[Entry]) -> dict[str, Entry]:
    return {entry.case.id: after for entry, after in zip(entries, entries[1:] + entries[:1], strict=True)}
