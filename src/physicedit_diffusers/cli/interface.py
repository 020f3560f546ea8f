"""`physicedit app` and `physicedit space`."""

from pathlib import Path
from typing import Annotated

import typer

from ..fitting.defaults import RELEASED_CHECKPOINT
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

Sandbox = Annotated[bool, typer.Option("--sandbox", help="The small CPU model, which knows only simulated scenes.")]


def serve(
    base: Base = None,
    checkpoint: Checkpoint = RELEASED_CHECKPOINT,
    weight_name: WeightName = None,
    sandbox: Sandbox = False,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in, and needs a password.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=1, max=65535, show_default="the first free one from 7860")] = None,
    password: Annotated[
        str | None, typer.Option(envvar="PHYSICEDIT_PASSWORD", help="Prefer the variable, which `ps` does not show.")
    ] = None,
    speed: Speed = None,
    device: Device = None,
    critic: CriticModel = None,
    critic_url: CriticUrl = None,
    critic_key_env: CriticKeyEnv = None,
    attempts: Attempts = None,
) -> None:
    """Serve the interface and its API."""
    from ..app.access import check_address

    _check_choice(base, checkpoint, weight_name, sandbox)
    check_address(host, port, password)
    checker = critic_of(critic, critic_url, attempts, critic_key_env)

    from ..app import server
    from ..app.desk import Offer
    from ..app.model import Model

    model = Model(
        base=base, checkpoint=checkpoint, weight_name=weight_name, sandbox=sandbox, speed=speed, device=device
    )
    offer = Offer(fast=speed == "fast", critic=checker)
    server.serve(model.pipeline(), model, offer, host=host, port=port, password=password)


def space(
    out_dir: Path,
    base: Base = None,
    checkpoint: Checkpoint = RELEASED_CHECKPOINT,
    weight_name: WeightName = None,
    sandbox: Sandbox = False,
) -> None:
    """Assemble a Hugging Face Space, ready for `physicedit publish`."""
    from ..app.assembly import assemble_space
    from ..app.model import Model

    _check_choice(base, checkpoint, weight_name, sandbox)
    assemble_space(out_dir, Model(base=base, checkpoint=checkpoint, weight_name=weight_name, sandbox=sandbox))
    print(out_dir)


def _check_choice(base: str | None, checkpoint: str, weight_name: str | None, sandbox: bool) -> None:
    if sandbox and (base, checkpoint, weight_name) != (None, RELEASED_CHECKPOINT, None):
        raise ValueError("--sandbox brings its own model, so leave out --base, --checkpoint and --weight-name.")
