"""Digests of all that decides a result, by which a rerun knows it."""

from functools import cache, lru_cache
from pathlib import Path

from ..editing.hub.sources import locate
from ..fitting.files import base_for, digest_of, find_model
from ..fitting.lora_names import find_loras
from .integrity import content_digest
from .job import Model
from .tasks import Result

OPTIONS_OF_0_1_0 = (
    *("num_inference_steps", "true_cfg_scale", "negative_prompt"),
    *("height", "width", "max_reasoning_tokens"),
)


class Fingerprints:
    """Asks once in a run for each model's identity."""

    def __init__(self) -> None:
        self.of_model, self._former_identities = cache(_of_model), cache(_former_identities)

    def of(self, result: Result) -> str:
        job = result.task.job
        files = [list(map(file_digest, result.task.photos())), job.mask and file_digest(job.mask)]
        return digest_of([files, job.instruction, result.seed, job.reasoning, job.options, self.of_model(job.model)])

    def former(self, result: Result) -> str | None:
        """As release 0.1.0 made it, for a job that it could do."""
        job = result.task.job
        if job.mask or job.reference or job.lora or job.lightning or job.weight_name:
            return None
        options = {name: job.options[name] for name in OPTIONS_OF_0_1_0}
        settings = self._former_identities(job.model) | {"speed": job.speed} | options
        return digest_of([file_digest(result.task.photos()[-1]), job.instruction, result.seed, job.reasoning, settings])


def file_digest(path: Path) -> str:
    status = path.stat()
    return _digest_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=2**16)
def _digest_of_version(path: Path, *version: int) -> str:
    return content_digest(path)


def _of_model(model: Model) -> object:
    loras = [[lora.digest(), lora.weight] for lora in find_loras(model.loras, model.lightning)]
    return [
        find_model(model.base, model.checkpoint, model.weight_name).identities(),
        model.speed,
        loras,
        model.lightning,
    ]


def _former_identities(model: Model) -> dict[str, str]:
    names = {"base": model.base or base_for(model.checkpoint), "checkpoint": model.checkpoint}
    return {role: locate(name).identity for role, name in names.items()}
