"""How the model does on held-out rows: its edits, and whether its features say anything about a row."""

import numpy as np
import torch
from PIL import Image

from ..data.loading import splits_of
from ..editing.images.sizes import fit_area, resize
from .config import TrainConfig
from .features import open_image
from .notices import announce
from .rows import Row, Rows, Unusable
from .sharding import unsharded
from .trainer import Trainer

STREAMS = ("structure", "texture")
COLLAPSED = 0.05  # targets of which less varies between rows are all but one constant


class Validation:
    def __init__(self, config: TrainConfig) -> None:
        """It takes the first rows of the `validation` split or, where there is none, of the training split."""
        self.config, settings = config, config.validation
        split = "validation" if "validation" in splits_of(config.dataset) else config.split
        self.is_held_out = split != config.split
        count = max(settings.rows, settings.feature_rows if config.num_queries else 0)
        self.rows = Rows(config, split, streaming=True).first(count)

    def drop_unusable(self, trainer: Trainer) -> None:
        """At the start, so that a faulty row does not wait for hours to show."""
        for row in list(self.rows):
            if isinstance(loaded := trainer.batcher.load(row), Unusable):
                announce(f"{loaded.message} Validation leaves it out.")
                self.rows.remove(row)

    def run(self, trainer: Trainer, resolution: int, step: int) -> None:
        """Every process must call this. `resolution` is the side of the area that users will edit at."""
        accelerator, settings = trainer.accelerator, self.config.validation
        if not (accelerator.is_main_process or accelerator.is_fsdp2):
            return
        for number, row in enumerate(self.rows[: settings.rows]):
            with unsharded(trainer.wrapped):
                picture = _picture(trainer, row, resolution, settings.steps)
            if accelerator.is_main_process:
                self._record(trainer, picture, number, step)
        if self.config.num_queries and len(rows := self.rows[: settings.feature_rows]) > 1:
            with unsharded(trainer.wrapped):
                self._judge_features(trainer, rows, step)

    def _record(self, trainer: Trainer, picture: Image.Image, number: int, step: int) -> None:
        (folder := self.config.output / "validation").mkdir(exist_ok=True)
        picture.save(folder / f"step-{step:08}-{number}.jpg", quality=90)
        for tracker in trainer.accelerator.trackers:
            if hasattr(tracker, "log_images"):
                options = {"dataformats": "NHWC"} if tracker.name == "tensorboard" else {}
                tracker.log_images({f"validation/{number}": np.asarray(picture)[None]}, step=step, **options)

    def _judge_features(self, trainer: Trainer, rows: list[Row], step: int) -> None:
        used = [self.config.mixing] if self.config.mixing in STREAMS else STREAMS
        features = _features(trainer, rows)
        shares = {name: varying_share(features[name][1]) for name in used}
        fits = {name: r_squared(*features[name]) for name in used if self.is_held_out}
        figures = {f"{name}_varying": share for name, share in shares.items()}
        trainer.accelerator.log(figures | {f"{name}_r2": fit for name, fit in fits.items()}, step=step)

        line = f"Step {step}, on {len(rows)} {'held-out' if self.is_held_out else 'training'} rows: the share of "
        line += f"the targets that varies is {', '.join(f'{share:.1%} ({name})' for name, share in shares.items())}"
        if fits:
            line += f"; the heads' R² is {', '.join(f'{fit:.2f} ({name})' for name, fit in fits.items())}"
        announce(f"{line}.")
        if collapsed := [name for name, share in shares.items() if share < COLLAPSED]:
            announce(
                f"The teacher has collapsed: its {' and '.join(collapsed)} features are nearly the same for every "
                "row, so the queries learn next to nothing from them, however low `transition` falls."
            )


def varying_share(targets: torch.Tensor) -> float:
    """Of the mean square of (rows, K, width) features, the part that is variance between rows."""
    return float(targets.var(dim=0, correction=0).mean() / targets.square().mean().clamp_min(1e-30))


def r_squared(predictions: torch.Tensor, targets: torch.Tensor) -> float:
    """1 for perfect predictions, 0 for the rows' mean target, and less for worse."""
    variance = targets.var(dim=0, correction=0).mean().clamp_min(1e-30)
    return float(1 - (predictions - targets).square().mean() / variance)


@torch.no_grad()
def _features(trainer: Trainer, rows: list[Row]) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """Each stream's predictions and targets, of shape (rows, K, width)."""
    parts = []  # each (predictions or targets, stream, rows, K, width)
    for batch in trainer.batcher.batches(list(map(trainer.batcher.load, rows)), first_index=0):
        with trainer.accelerator.autocast():
            sides = trainer.model.predictions_and_targets(batch)
        parts.append(torch.stack([torch.stack([stream.float() for stream in side]) for side in sides]))
    predictions, targets = torch.cat(parts, dim=2)
    return dict(zip(STREAMS, zip(predictions, targets, strict=True), strict=True))


def _picture(trainer: Trainer, row: Row, resolution: int, steps: int) -> Image.Image:
    """The source, the edit from the heads' predictions, and the target, side by side."""
    source, target = map(open_image, row.files()[:2])
    width, height = fit_area(source.size, resolution**2)
    options = {"height": height, "width": width, "num_inference_steps": steps, "reasoning": row.reasoning or False}
    with torch.compiler.set_stance("force_eager"):  # a few edits are not worth compiling the blocks again
        (edit,) = trainer.batcher.encoders.pipe(
            source, row.instruction, generator=torch.Generator().manual_seed(0), keep_detail=False, **options
        ).images
    return Image.fromarray(np.hstack([np.asarray(resize(image, edit.size)) for image in (source, edit, target)]))
