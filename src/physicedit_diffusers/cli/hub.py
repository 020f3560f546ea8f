"""`physicedit export` and `physicedit publish`."""

from pathlib import Path
from typing import Annotated

import typer

from ..terminal import printable, say
from .options import Base, WeightName


def export(
    checkpoint: Annotated[str, typer.Argument(help="The authors' file, a trained model, a run's step, or a Hub id.")],
    out_dir: Path,
    base: Base = None,
    weight_name: WeightName = None,
    compact: Annotated[
        bool, typer.Option("--compact", help="The whole model in 8 bits, which needs no base. A rerun resumes.")
    ] = False,
) -> None:
    """Write a model repo that diffusers loads with nothing of this project installed."""
    from ..fitting.compacting import describe_conversion, export_compact
    from ..fitting.files import find_model
    from ..jobs.export import export as write

    if compact:
        export_compact(find_model(base, checkpoint, weight_name), out_dir)
        say(f"The compact model has {describe_conversion(out_dir)}")
    else:
        write(checkpoint, out_dir, base, weight_name)
    print(out_dir)


def publish(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A model, dataset or Space folder.")],
    repo_id: Annotated[str, typer.Argument(help="OWNER/NAME")],
    public: Annotated[bool, typer.Option("--public", help="Let everyone see it.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be uploaded, and stop.")] = False,
    hardware: Annotated[
        str | None,
        typer.Option(
            help="A Space's machine, such as a100-large. All but zero-a10g need a paid account.",
            show_default="zero-a10g for a new Space that needs a GPU",
        ),
    ] = None,
) -> None:
    """Upload a folder to the Hugging Face Hub, privately unless asked otherwise. A rerun resumes."""
    from rich.filesize import decimal

    from ..editing.publishing import plan_upload, upload

    plan = plan_upload(folder, repo_id, public, hardware=hardware)
    for name, size in plan.sizes.items() if dry_run else ():
        print(f"{decimal(size):>10}  {printable(name)}")
    target = f"{'public' if public else 'private'} {plan.repo_type} {repo_id}"
    target += f" on {plan.hardware}" if plan.hardware else ""
    print(f"{len(plan.sizes)} files, {decimal(sum(plan.sizes.values()))}, to the {target}")
    if not dry_run:
        url, removed = upload(plan)
        if removed:
            print(f"Removed {len(removed)} files of an earlier upload, which the repo's history keeps.")
        print(url)
