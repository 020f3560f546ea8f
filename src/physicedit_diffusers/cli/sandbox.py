"""`physicedit demo` and `physicedit train-sandbox`."""

from pathlib import Path
from typing import Annotated

import typer

from .train import STOPPED


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG to write.")] = Path("demo.png"),
    seed: Annotated[int, typer.Option(help="Another number gives other scenes.")] = 0,
    weights: Annotated[
        Path | None,
        typer.Option(help="What `train-sandbox` wrote.", show_default="the shipped ones", exists=True, file_okay=False),
    ] = None,
) -> None:
    """Edit seven scenes with the small sandbox model, offline on a CPU. It knows only simulated scenes."""
    if output.suffix.lower() != ".png":
        raise ValueError(f"The demo is a PNG, so its name must end in .png, unlike {output}.")
    from ..atomic import atomic_path
    from ..sandbox.demo import draw_demo
    from ..sandbox.model import NOTICE, WEIGHTS, load_sandbox
    from ..sandbox.props import PROPS
    from ..sandbox.world import series

    pipe, clips = load_sandbox(weights or WEIGHTS), list(series(f"demo-{seed}", len(PROPS)))
    pipe.optimize("exact", compile=False)
    picture, reasonings = draw_demo(pipe, clips)
    with atomic_path(output) as draft:
        picture.save(draft, "PNG")
    for clip, reasoning in zip(clips, reasonings, strict=True):
        print(f"{clip.instruction}\n  {reasoning}")
    print(f"Wrote {output}. {NOTICE}")


def train_sandbox(folder: Annotated[Path, typer.Argument(help="Where to work.", file_okay=False)]) -> None:
    """Train the sandbox model from nothing, on a CPU. It lands in FOLDER/weights, and a rerun resumes."""
    from ..sandbox.retraining import retrain

    if not retrain(folder):
        raise typer.Exit(STOPPED)
    print(f"Try it: physicedit demo --weights {folder / 'weights'}")
