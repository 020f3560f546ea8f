"""The paper's table 3 on the sandbox: each variant trains on the shipped base with the same data, steps and seeds.

python -m benchmarks.sandbox_ablations FOLDER [--seed 0 --seed 1]

Processes with different seeds can share a folder. A rerun with all seeds then only prints the tables.
"""

from pathlib import Path

import typer

from benchmarks.sandbox_runs import BASE, dataset, error_ratio, evaluate, print_head, print_row, show
from physicedit_diffusers.editing.defaults import GUIDANCE
from physicedit_diffusers.evaluation.run import Run
from physicedit_diffusers.evaluation.tables import tabulate
from physicedit_diffusers.sandbox.retraining import recipe
from physicedit_diffusers.training.run import train

STEPS, SAMPLING_STEPS, SEEDS = 400, 10, (0, 1, 2)
RECIPES = {
    "plain": {"num_queries": 0, "reasoning": False},
    "queries": {"reasoning": False},
    "queries-paper": {"reasoning": False, "objective": "paper"},
    "reasoning": {"num_queries": 0},
    "both": {},
}
# Each row's recipe and sampling, and the number of the row that it is compared with.
ROWS = {
    "Plain fine-tuning": ("plain", {}, 0),
    "Queries only": ("queries", {}, 0),
    "The same, with another scene's features": ("queries", {"wrong_features": True}, 0),
    "Queries only, `objective: paper`": ("queries-paper", {}, 0),
    "Reasoning only": ("reasoning", {}, 0),
    "Both": ("both", {}, 4),
}


def trained(folder: Path, name: str, seed: int) -> str:
    output = folder / "training" / f"{name}-{seed}"
    config = recipe(BASE, dataset(folder), output, max_steps=STEPS, seed=seed, **RECIPES[name])
    if not (output / "model").exists() and not train(config):
        raise typer.Abort
    return str(output / "model")


def edits(folder: Path, name: str, sampling: dict[str, bool], seed: int, guidance: float) -> Run:
    label, checkpoint = "-".join([name, *sampling, f"{seed}-guidance-{guidance:g}"]), trained(folder, name, seed)
    return evaluate(
        folder, label, checkpoint=checkpoint, steps=SAMPLING_STEPS, seed=seed, guidance=guidance, **sampling
    )


def main(folder: Path, seed: list[int] | None = None) -> None:
    for scale in (1, GUIDANCE):
        rows = [
            [edits(folder, name, sampling, each, scale) for each in seed or SEEDS]
            for name, sampling, _ in ROWS.values()
        ]
        cases, pairs = rows[0][0].cases, [(number, other) for number, (*_, other) in enumerate(ROWS.values())]
        ratios = [error_ratio(*runs) for runs in rows]
        overall = tabulate(ratios, cases, pairs=pairs)[0]
        held_out = tabulate(ratios, [case for case in cases if case.id.startswith("held-out")])[0]
        print_head(f"Guidance {scale:g}", "Error ratio", "Each seed", "Paired difference", "Held-out ranges")
        for number, (title, runs) in enumerate(zip(ROWS, rows, strict=True)):
            by_seed = tabulate(list(map(error_ratio, runs)), cases)[0].estimates
            cells = show(overall.estimates[number]), ", ".join(f"{each.value:.3f}" for each in by_seed)
            difference = show(overall.differences[number]) if number else ""
            print_row(title, *cells, difference, f"{held_out.estimates[number].value:.3f}")
        for row in tabulate(ratios, cases):
            if len(row.groups) == 2:
                print(f"{row.name}:", *(f"{each.value:.3f}" for each in row.estimates))


if __name__ == "__main__":
    typer.run(main)
