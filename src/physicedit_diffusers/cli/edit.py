"""`physicedit edit` and `physicedit doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from ..editing.defaults import GUIDANCE, MAX_REASONING_TOKENS, STEPS
from ..fitting.defaults import LIGHTNING_STEPS, MAX_VARIANTS, RELEASED_CHECKPOINT
from .options import (
    Attempts,
    Base,
    Checkpoint,
    CriticKeyEnv,
    CriticModel,
    CriticUrl,
    Device,
    Speed,
    WeightName,
    critic_of,
)


def edit(
    image: Annotated[Path, typer.Argument(help="A photo, a folder of photos, or a .csv or .jsonl list of jobs.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, .tif, .jpg or .webp, or a folder.")],
    instruction: Annotated[str, typer.Argument(help="What happens. A list may give one for each job.")] = "",
    base: Base = None,
    checkpoint: Checkpoint = RELEASED_CHECKPOINT,
    weight_name: WeightName = None,
    lora: Annotated[
        list[str] | None, typer.Option(metavar="FILE[:WEIGHT]", help="A further LoRA: a file or a Hub id. Repeatable.")
    ] = None,
    lightning: Annotated[
        bool, typer.Option("--lightning", help=f"Add the Lightning LoRA: {LIGHTNING_STEPS} steps and no guidance.")
    ] = False,
    speed: Speed = None,
    device: Device = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="INTEGER")] = 0,
    variants: Annotated[
        int, typer.Option(min=1, max=MAX_VARIANTS, help="Results from this many seeds, and a sheet to choose from.")
    ] = 1,
    steps: Annotated[int | None, typer.Option(min=1, max=1000, show_default=str(STEPS))] = None,
    guidance: Annotated[
        float | None, typer.Option(min=1, help="1 turns guidance off.", show_default=str(GUIDANCE))
    ] = None,
    negative_prompt: Annotated[str, typer.Option(help="What guidance steers away from.")] = "",
    height: Annotated[int | None, typer.Option(min=1, show_default="the photo's")] = None,
    width: Annotated[int | None, typer.Option(min=1, show_default="the photo's")] = None,
    working_resolution: Annotated[
        int | None,
        typer.Option(
            metavar="PIXELS", help="The model edits at this side squared. The result's size stays.", show_default="1024"
        ),
    ] = None,
    reasoning: Annotated[str | None, typer.Option(help="Use this text instead of generating it.")] = None,
    no_reasoning: Annotated[bool, typer.Option("--no-reasoning", help="Leave the reasoning out.")] = False,
    max_reasoning_tokens: Annotated[int, typer.Option(min=1)] = MAX_REASONING_TOKENS,
    reference: Annotated[
        list[Path] | None,
        typer.Option(
            help="A further photo for the model to see. Repeatable.", metavar="FILE", exists=True, dir_okay=False
        ),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(
            help="An image in which white may change, oriented as a viewer shows the photo.",
            metavar="FILE",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    padding_mask_crop: Annotated[
        int | None, typer.Option(min=0, metavar="PIXELS", help="Show the model only the mask and this much around it.")
    ] = None,
    keep_detail: Annotated[
        bool, typer.Option(help="Keep the photo's own pixels and detail, or take the model's.")
    ] = True,
    compare: Annotated[bool, typer.Option("--compare", help="Also save before and after as NAME.compare.")] = False,
    change_map: Annotated[
        bool, typer.Option("--change-map", help="Also save a grayscale mask of what changed as NAME.changes.png.")
    ] = False,
    output_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="png, jpg, webp or tif, for a folder.", show_default="png")
    ] = None,
    embed_prompt: Annotated[
        bool, typer.Option(help="Store the instruction and the reasoning in the result's metadata.")
    ] = True,
    recursive: Annotated[bool, typer.Option("--recursive", help="Also edit the photos in subfolders.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Redo finished jobs; replace other files.")] = False,
    critic: CriticModel = None,
    critic_url: CriticUrl = None,
    critic_key_env: CriticKeyEnv = None,
    attempts: Attempts = None,
) -> None:
    """Edit photos. A rerun skips those that are finished."""
    arguments = dict(locals())
    from ..jobs.job import Job
    from ..jobs.listing import list_tasks
    from ..jobs.runner import run_tasks
    from ..jobs.shelf import Shelf

    if reasoning and no_reasoning:
        raise ValueError("Give either --reasoning or --no-reasoning.")
    given = {name: arguments[name] for name in Job.model_fields if arguments[name] is not None and name != "output"}
    tasks = list_tasks(
        Job.check(given | {"reasoning": reasoning or not no_reasoning}, "The command"), output, recursive
    )
    checker = None
    if named := critic_of(critic, critic_url, attempts, critic_key_env):
        from ..jobs.checking import Checker

        checker = Checker(named)
    if not run_tasks(tasks, Shelf(output, overwrite), device, checker):
        raise typer.Exit(1)


def doctor(
    base: Base = None,
    checkpoint: Checkpoint = RELEASED_CHECKPOINT,
    weight_name: WeightName = None,
    gpu_memory: Annotated[
        float | None, typer.Option(min=0, metavar="GB", help="Another machine's card; 0 for none.")
    ] = None,
    ram: Annotated[float | None, typer.Option(min=0, metavar="GB", help="Another machine's RAM.")] = None,
) -> None:
    """Say how the model would run here, and try each fast path on the GPU. It downloads no weights."""
    from ..doctor import examine

    if not examine(base, checkpoint, gpu_memory, ram, weight_name):
        raise typer.Exit(1)
