"""The `physicedit` command. These modules only parse arguments; heavy imports happen inside each command."""

import os
import sys
from typing import Annotated

import typer

from .. import __version__
from ..terminal import printable
from . import data, edit, evaluate, hub, interface, sandbox, train
from .quiet import silence_noise

# For each optional module, the extras that bring it.
EXTRAS_OF_MODULE = {
    **dict.fromkeys(("av", "cv2"), ("data",)),
    "matplotlib": ("data",),
    "openai": ("critic", "data", "eval"),
    **dict.fromkeys(("datasets", "pyarrow"), ("data", "eval", "train")),
    "tensorboard": ("train",),
    "bitsandbytes": ("nf4", "train"),
    **dict.fromkeys(("fastapi", "gradio", "starlette"), ("app",)),
    "gguf": ("gguf",),
}

app = typer.Typer(
    help="Physics-aware image editing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich's tables cut option names in a narrow terminal
)
app.command()(edit.edit)
app.command()(edit.doctor)
app.command()(hub.export)
app.command()(hub.publish)
app.command()(train.train)
app.command()(sandbox.demo)
app.command()(sandbox.train_sandbox)
app.command("app")(interface.serve)
app.command()(interface.space)
app.add_typer(data.app, name="data")
app.add_typer(evaluate.app, name="eval")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run a command, turning bad input into one message. Set PHYSICEDIT_DEBUG=1 to see the traceback."""
    silence_noise()
    try:
        app(prog_name="physicedit")
    except ModuleNotFoundError as error:
        if not (extras := EXTRAS_OF_MODULE.get(str(error.name).partition(".")[0])):
            raise
        extra = next((name for name in extras if name in sys.argv[1:2]), extras[0])
        sys.exit(f'Error: this needs the `{extra}` extra. In the project\'s folder, run: pip install ".[{extra}]"')
    except (ValueError, OSError, ImportError) as error:
        if os.environ.get("PHYSICEDIT_DEBUG"):
            raise
        sys.exit(f"Error: {printable(error)}")
