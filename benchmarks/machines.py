"""Counts a full-size edit on simulated cards, beside what the planner promises: python -m benchmarks.machines"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from tests.fitting.counting import convert_without_values, count_an_edit
from tests.full_size import write_full_size

# A card's GB, the RAM's GB, the preset, and the compute capability.
MACHINES = [
    *((card, 32, None, (8, 6)) for card in (12, 16, 24, 32, 48, 80)),
    *((card, 32, "fast", (8, 6)) for card in (12, 24, 48)),
    (24, 32, "exact", (8, 6)),
]


def count(model, compact, machine):
    with pytest.MonkeyPatch.context() as patch:
        return count_an_edit(model, compact, patch, *machine)


if __name__ == "__main__":
    # A process for each count, since the allocator keeps gigabytes that earlier ones have touched.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        model = tuple(map(str, write_full_size(Path(folder))))
        convert_without_values(model, compact := Path(folder, "compact"))
        for machine in MACHINES:
            counts = pool.submit(count, model, compact, machine).result()
            recipe = counts.pop("recipe")
            print(machine, recipe, *(f"{name} {size / 1e9:.1f} GB" for name, size in counts.items()), sep=" | ")
