"""Options that several commands share."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from ..editing.defaults import PRESETS
from ..fitting.defaults import ATTEMPTS, MAX_ATTEMPTS

if TYPE_CHECKING:
    from ..critic import Critic

Preset = StrEnum("Preset", PRESETS)  # type: ignore[misc]

Base = Annotated[
    str | None,
    typer.Option(
        help="Qwen-Image-Edit: a Hub id, a folder, or a GGUF or ComfyUI file of its transformer.",
        show_default="the checkpoint's",
    ),
]
Checkpoint = Annotated[str, typer.Option(help="The authors' file, a model's folder, a run's step, or a Hub id.")]
WeightName = Annotated[str | None, typer.Option(help="The file to take where the checkpoint's repo holds several.")]
Speed = Annotated[
    Preset | None, typer.Option(help="exact keeps the arithmetic; int8, fp8 and fast trade some quality for speed.")
]
Device = Annotated[str | None, typer.Option(help="Such as cuda:1 or cpu.", show_default="the best at hand")]
CriticModel = Annotated[
    str | None,
    typer.Option("--critic", metavar="MODEL", help="A chat model that is sent the photos, to check each edit."),
]
CriticUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Its OpenAI-compatible endpoint.", show_default="OpenAI's")
]
CriticKeyEnv = Annotated[
    str | None, typer.Option(metavar="VARIABLE", help="The environment variable with the key for that endpoint.")
]
Attempts = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_ATTEMPTS, help="Edits at most, until the critic passes one.", show_default=str(ATTEMPTS)
    ),
]


def critic_of(model: str | None, url: str | None, attempts: int | None, key_env: str | None) -> "Critic | None":
    if not model:
        if url or attempts or key_env:
            raise ValueError("--critic-url, --critic-key-env and --attempts need a --critic.")
        return None
    from ..critic import Critic

    return Critic(model, url, attempts or ATTEMPTS, key_env)
