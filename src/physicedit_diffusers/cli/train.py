"""`physicedit train`."""

from pathlib import Path
from typing import Annotated

import typer

from ..fitting.defaults import DEFAULT_BASE

STOPPED = 143  # what a shell reports for SIGTERM


def train(
    config: Annotated[
        Path | None, typer.Argument(help="A YAML recipe, such as training/24gb.yaml.", show_default="the paper's")
    ] = None,
    base: Annotated[
        str | None, typer.Option(help="The Qwen-Image-Edit base: a Hub id or a folder.", show_default=DEFAULT_BASE)
    ] = None,
    dataset: Annotated[str | None, typer.Option(help="A folder or Hub dataset in this project's schema.")] = None,
    output: Annotated[Path | None, typer.Option(help="The run's folder; the model lands in its model/.")] = None,
    max_steps: Annotated[int | None, typer.Option(help="Optimiser steps, instead of the recipe's epochs.")] = None,
    seed: Annotated[int | None, typer.Option(help="Decides first weights, order, noise and timesteps.")] = None,
) -> None:
    """Train PhysicEdit. Flags override the recipe, and a rerun resumes."""
    from accelerate import PartialState

    from ..training import run
    from ..training.config import TrainConfig

    settings = TrainConfig.load(config, base=base, dataset=dataset, output=output, max_steps=max_steps, seed=seed)
    is_finished = run.train(settings)
    PartialState().destroy_process_group()
    if not is_finished:
        raise typer.Exit(STOPPED)
