"""Small datasets, and ways to look into a run."""

import io
import resource
from contextlib import contextmanager

import torch
from datasets import Dataset
from PIL import Image
from safetensors.torch import load_file

from physicedit_diffusers.data.schema import FEATURES, Annotation
from physicedit_diffusers.training.plan import Plan
from physicedit_diffusers.training.run import Run
from physicedit_diffusers.training.trainer import start_accelerator
from tests.small_models import photo


def image_file(image):
    image.save(buffer := io.BytesIO(), "PNG")
    return {"bytes": buffer.getvalue(), "path": None}


def clip(number, size):
    """One picture fades into another."""
    frames = [image_file(Image.blend(photo(size, number), photo(size, 99), n / 7)) for n in range(8)]
    annotation = Annotation(
        id=f"clip-{number}",
        domain="optical",
        sub_domain="light",
        transition="fading",
        instruction=f"Fade {number}" + "!" * number,
        middle_transition_prompt="It fades.",
        final_state_prompt="It is gone.",
    )
    images = {"source_image": frames[0], "keyframes": frames[1:-1], "target_image": frames[-1]}
    return annotation.model_dump() | images | {"verification_score": None}


def save_rows(folder, rows):
    features = type(FEATURES)({column: FEATURES[column] for column in rows[0]})
    Dataset.from_list(rows, features).to_parquet(folder / "train.parquet")
    return folder


def save_clips(folder, sizes):
    return save_rows(folder, [clip(number, size) for number, size in enumerate(sizes)])


def open_run(config):
    accelerator, config = start_accelerator(config)
    return Run(accelerator, Plan(accelerator, config))


def first_batches(run):
    trainer = run.trainer
    rows, _ = next(run.rows.shares(run.progress.position, trainer.global_batch, trainer.share))
    return trainer.batcher.batches([trainer.batcher.load(row) for row in rows], first_index=0)


def saved(output, name="weights"):
    """The newest checkpoint's tensors."""
    return load_file(max((output / "checkpoints").glob("step-*")) / f"{name}.safetensors")


def files_in(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("[!.]*") if path.is_file()}


@contextmanager
def full_disk(room=20_000):
    """The system refuses to let a file grow past `room` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def assert_same(actual, expected, tolerance=0.0):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)
