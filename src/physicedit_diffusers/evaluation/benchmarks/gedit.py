"""GEdit-Bench-EN: real users' requests, in English."""

from functools import partial

from ..run import Case, Setup
from .base import Benchmark, Entry
from .fetching import Table


class GEditBench(Benchmark):
    title = "GEdit-Bench-EN"
    default_data = "stepfun-ai/GEdit-Bench"
    size = 606

    def read(self, data: str, setup: Setup) -> list[Entry]:
        table, entries = Table.load(data, "train"), []
        for number, row in enumerate(table.rows(["key", "task_type", "instruction", "instruction_language"])):
            if row["instruction_language"] == "en":
                stem = f"fullset/{row['task_type']}/en/{row['key']}"
                name = f"{row['task_type']}/{row['key']}"
                case = Case(id=name, groups=(row["task_type"],), instruction=row["instruction"], image=f"{stem}.png")
                raw, reduced = (partial(table.picture, number, column) for column in ("input_image_raw", "input_image"))
                entries.append(Entry(case, [raw], copies={f"{stem}_SRCIMG.png": reduced}))
        return entries
