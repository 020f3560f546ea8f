"""Checkpoints that a run resumes from: a folder for each, of safetensors and JSON."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState

from ..atomic import atomic_path
from ..editing.formats import refuse_newer
from ..editing.hub.checkpoint import check_shapes, read_weights, write_weights
from ..editing.hub.contents import STEP_FORMAT, STEP_STATE_FILE, STEP_WEIGHTS_FILE
from .rows import Position, Unusable
from .sharding import gathered, placed_like

OPTIMIZER_FILE = "optimizer.safetensors"


@dataclass
class Progress:
    step: int = 0
    position: Position = Position()  # noqa: RUF009 (a tuple)
    skipped: tuple[Unusable, ...] = ()


class Checkpoints:
    def __init__(self, folder: Path, keep: int) -> None:
        self.folder, self.keep = folder, keep

    def saved(self) -> list[Path]:
        """From the oldest to the newest."""
        return sorted(self.folder.glob("step-" + "[0-9]" * 8))

    def progress(self, identity: dict[str, Any], fingerprints: list[str]) -> Progress:
        """Where the newest checkpoint stands, if a run with these settings and these rows may resume from it."""
        if not (state := self.newest_state()):
            return Progress()
        before = state["identity"]
        changes = [
            f"`{key}` was {before[key]} and is {value}"
            for key, value in identity.items()
            if before.get(key, value) != value
        ]
        if changes:
            raise ValueError(
                f"{self.folder.parent} holds a run with other settings: {'; '.join(changes)}. "
                "Restore them to resume, or choose another output folder."
            )
        differs = [old != new for old, new in zip(state.get("fingerprints", []), fingerprints, strict=False)]
        if sum(differs) > len(differs) / 2:  # a repair changes a few rows
            raise ValueError(
                f"{self.folder.parent} holds a run on other rows: {sum(differs)} of the {len(differs)} that were "
                "compared have other pictures or instructions. Restore them to resume, or choose another output folder."
            )
        skipped = tuple(Unusable(*row) for row in state.get("skipped", []))
        return Progress(state["step"], Position(*state["position"]), skipped)

    def save(self, progress: Progress, facts: dict[str, Any], parameters: dict[str, Any], optimizer: Any) -> None:
        """Every process must call this. `facts` are the `identity`, the `fingerprints` and the `model`'s index."""
        moments: dict[str, torch.Tensor] = {}
        counters: dict[str, int] = {}
        for name, parameter in parameters.items():
            for key, value in optimizer.state.get(parameter, {}).items():
                (moments if torch.is_tensor(value) else counters)[f"{name}/{key}"] = value
        is_writer = PartialState().is_main_process
        weights, moments = gathered(parameters, is_writer), gathered(moments, is_writer)
        if not is_writer:
            return
        if spoilt := [name for name, weight in weights.items() if not weight.isfinite().all()]:
            raise ValueError(f"Step {progress.step} made `{spoilt[0]}` NaN or infinite, so it was not saved.")
        for leftover in self.folder.glob(".*.partial"):  # from a kill
            shutil.rmtree(leftover, ignore_errors=True)
        state = {"format_version": STEP_FORMAT, **vars(progress), **facts, "counters": counters}
        try:
            with atomic_path(self.folder / f"step-{progress.step:08}") as draft:
                write_weights(weights, draft / STEP_WEIGHTS_FILE)
                write_weights(_unshared(moments), draft / OPTIMIZER_FILE)
                (draft / STEP_STATE_FILE).write_text(json.dumps(state, indent=1), encoding="utf-8")
        except OSError as error:
            outcome = f"resumes from {self.saved()[-1].name}, which is whole" if self.saved() else "starts again"
            raise OSError(
                f"Step {progress.step} could not be saved in {self.folder} ({error.__cause__ or error}). "
                f"Once there is room, the same command {outcome}."
            ) from error
        for old in self.saved()[: -self.keep]:
            shutil.rmtree(old.rename(old.with_name(f".{old.name}.partial")), ignore_errors=True)

    def restore(self, parameters: dict[str, Any], optimizer: Any) -> None:
        newest = self.saved()[-1]
        try:
            weights, moments = read_weights(newest / STEP_WEIGHTS_FILE), read_weights(newest / OPTIMIZER_FILE)
        except (ValueError, OSError) as error:
            raise _damaged(newest, error.__cause__ or error) from error
        # Format 1 leaves out the weights that the run does not change.
        parameters = {name: weight for name, weight in parameters.items() if weight.requires_grad or name in weights}
        check_shapes(weights, {name: tuple(parameter.shape) for name, parameter in parameters.items()}, newest)
        for name, parameter in parameters.items():
            parameter.detach().copy_(placed_like(weights[name], parameter))
        for path, value in (moments | self.newest_state()["counters"]).items():
            name, key = path.split("/")
            is_tensor = isinstance(value, torch.Tensor)
            optimizer.state[parameters[name]][key] = placed_like(value, parameters[name]) if is_tensor else value

    def newest_state(self) -> dict[str, Any]:
        """Empty before the first checkpoint."""
        if not self.saved():
            return {}
        newest = self.saved()[-1]
        try:
            state = json.loads((newest / STEP_STATE_FILE).read_bytes())
        except (ValueError, OSError) as error:
            raise _damaged(newest, error) from error
        refuse_newer(newest, state["format_version"], STEP_FORMAT)
        return state


def _damaged(checkpoint: Path, cause: BaseException) -> ValueError:
    return ValueError(f"{checkpoint} is damaged ({cause}). Delete it to resume from the checkpoint before it.")


def _unshared(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """safetensors refuses a tensor under two names, and the 8-bit optimiser shares its small code books."""
    return {name: tensor.clone() if "/qmap" in name else tensor for name, tensor in tensors.items()}
