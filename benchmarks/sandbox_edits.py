"""Whether the shipped sandbox model's edits are right, for each transition, beside two controls.

python -m benchmarks.sandbox_edits FOLDER
"""

from functools import partial
from pathlib import Path

import typer

from benchmarks.sandbox_runs import error_ratio, errors, evaluate, mean_of, print_head, print_row, show
from physicedit_diffusers.evaluation.tables import tabulate


def main(folder: Path) -> None:
    edit = partial(evaluate, folder, steps=10)
    shipped, wrong = edit("shipped"), edit("wrong-instruction", wrong_instruction=True)
    base = edit("base", checkpoint=None, reasoning=False, transition_queries=False)
    ratios = list(map(error_ratio, (shipped, wrong, base)))
    outside = mean_of({key: each.outside_psnr for key, each in errors(shipped).items()})

    def by_group(cases, rename=None):
        psnr = {row.groups: show(row.estimates[0], 1) for row in tabulate([outside], cases)}
        for row in tabulate(ratios, cases)[: 1 if rename else None]:
            if len(row.groups) != 1:
                own, *controls = row.estimates
                print_row(rename or row.name, show(own), psnr.get(row.groups), *(f"{c.value:.2f}" for c in controls))

    print_head("Scenes", "Error ratio", "PSNR outside, dB", "Wrong instruction", "Base alone")
    by_group(shipped.cases)
    by_group([case for case in shipped.cases if case.id.startswith("clip")], "Ranges that training saw")
    by_group([case for case in shipped.cases if case.id.startswith("held-out")], "Held-out ranges")


if __name__ == "__main__":
    typer.run(main)
