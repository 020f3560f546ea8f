"""Assembling the folder of a Hugging Face Space."""

import shutil
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import yaml

from ..atomic import new_folder
from ..editing.publishing import FREE_GPU
from .model import MODEL_FILE, Model

PACKAGE = Path(__file__).parents[1]
GPU_WISH = f"suggested_hardware: {FREE_GPU}\n"  # in the card, where `physicedit publish` reads it


def assemble_space(folder: Path, model: Model) -> None:
    """Write a folder for `physicedit publish`. It holds this package: requirements install before files arrive."""
    for name in (model.base, model.checkpoint):
        if name and Path(name).exists():
            raise ValueError(f"A Space cannot reach the local {name}. Publish it, and give its Hub id.")
    in_wheel, in_checkout = PACKAGE / "app" / "space_files", PACKAGE.parents[1] / "spaces"
    ignore = shutil.ignore_patterns("__pycache__", "space_files", *([] if model.sandbox else ["weights"]))
    with new_folder(folder) as draft:
        shutil.copytree(in_wheel if in_wheel.is_dir() else in_checkout, draft, ignore=ignore)
        shutil.copytree(PACKAGE, draft / PACKAGE.name, ignore=ignore)
        (draft / MODEL_FILE).write_text(yaml.safe_dump(model.model_dump(exclude_none=True)), encoding="utf-8")
        card = draft / "README.md"
        text = card.read_text("utf-8").replace("GRADIO_VERSION", _gradio_version())
        card.write_text(text.replace(GPU_WISH, "") if model.sandbox else text, "utf-8")


def _gradio_version() -> str:
    try:
        return version("gradio")
    except PackageNotFoundError as error:
        raise ModuleNotFoundError(name="gradio") from error  # which the command line turns into the extra's name
