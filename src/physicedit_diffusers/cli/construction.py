"""`physicedit data build` and `physicedit data camera`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

Shrink = Annotated[bool, typer.Option("--shrink", help="Let a finished dataset lose the rows that this run lacks.")]


def build(
    config: Annotated[Path, typer.Argument(help="A YAML recipe, such as dataset_scripts/paper.yaml.")],
    stage: Annotated[
        list[str] | None,
        typer.Option(
            help="Only this stage: prompts, videos, keyframes, camera, principles, verification, annotation or pack. "
            "Can be repeated."
        ),
    ] = None,
    footage: Annotated[Path | None, typer.Option(help="Replaces the recipe's folder of clips.")] = None,
    output: Annotated[Path | None, typer.Option(help="Replaces the recipe's output folder.")] = None,
    overrides: Annotated[
        Path | None, typer.Option(help="A file of corrections, if not NAME.overrides.yaml beside the recipe.")
    ] = None,
    shrink: Shrink = False,
    redraw_splits: Annotated[
        bool, typer.Option("--redraw-splits", help="Assign every row to `train` or `validation` anew.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the videos and requests to come.")] = False,
) -> None:
    """Construct a dataset, from prompts or from a folder of videos. A rerun repeats no finished work."""
    from ..data.construction.build import Build
    from ..data.construction.config import BuildConfig
    from ..data.construction.dataset import PACK
    from ..data.construction.funnel import describe_funnel, describe_plan
    from ..data.packing import finished_rows

    job = Build(BuildConfig.load(config, footage=footage, output=output, overrides=overrides))
    chosen = job.choose(stage or ())
    if dry_run:
        print(describe_plan([step for step in job.funnel(job.survey()) if step.stage in chosen]))
        return
    if (clips := job.run(chosen, shrink, redraw_splits)) is None:
        return
    print(f"{describe_funnel(job.steps)}\n{job.report} shows the clips and the reasons.")
    kept, dataset = sum(clip.status == "kept" for clip in clips), job.dataset.folder
    if PACK in chosen and kept:
        held_out = len(finished_rows(dataset, "validation"))
        print(f"Packed {kept:,} of {len(clips):,} clips into {dataset}, {held_out:,} of them in `validation`.")
        if not held_out and len({clip.take for clip in clips if clip.status == "kept"}) > 1:
            print("Rows keep their splits. To hold some out, build again with --redraw-splits, at no cost.")
    if unfinished := [clip for clip in clips if clip.is_unfinished and (PACK in chosen or clip.stopped_at in chosen)]:
        first = unfinished[0]
        cause = f"{first.id} is {first.status} at {first.stopped_at}. {first.reason}".strip()
        raise ValueError(f"{len(unfinished):,} of {len(clips):,} clips are unfinished; a rerun takes them up. {cause}")
    if PACK in chosen and not kept:
        earlier = f" {dataset} still holds its earlier rows." if finished_rows(dataset) else ""
        raise ValueError(f"No clip was kept, so nothing was packed.{earlier}")


def camera(
    clips: Annotated[list[Path], typer.Argument(help="Video files.")],
    max_motion: Annotated[
        float | None, typer.Option(help="The most motion that counts as static, if not the filter's default.", min=0)
    ] = None,
    vipe: Annotated[Path | None, typer.Option(help="Read poses from this output folder of ViPE instead.")] = None,
) -> None:
    """Print one JSON line a clip: how far its camera moves, as a share of the diagonal, and whether it is static."""
    from ..data.construction.camera import MAX_MOTION, camera_motion

    limit = MAX_MOTION if max_motion is None else max_motion
    status = 0
    for clip in clips:
        try:
            motion = camera_motion(clip, vipe)
        except ValueError as error:
            print(f"Error: {clip}: {error}", file=sys.stderr)
            status = 1
        else:
            print(json.dumps({"clip": str(clip), "motion": round(motion, 6), "static": motion <= limit}), flush=True)
    raise typer.Exit(status)
