"""What a run will do, settled before the base loads, so that refusals come quickly."""

import math

from accelerate import Accelerator

from ..editing.hub.locating import read_checkpoint
from ..editing.hub.steps import VARIANT_KEYS
from .config import TrainConfig
from .model import variant_of
from .rows import Rows
from .state import Checkpoints

PAPERS_GLOBAL_BATCH = 4


class Plan:
    def __init__(self, accelerator: Accelerator, config: TrainConfig) -> None:
        self.checkpoints = Checkpoints(config.output / "checkpoints", config.keep_checkpoints)
        state, processes, self.start = self.checkpoints.newest_state(), accelerator.num_processes, None
        if begun := state.get("identity", {}):  # the default may have been another
            config = config.with_defaults(objective=begun["objective"])
        if config.start_from and state.get("format_version", 1) > 1:  # it has all weights, and its start may be gone
            config = config.with_defaults(**{key: begun[key] for key in (*VARIANT_KEYS, "rank")})
        elif config.start_from:
            self.start = read_checkpoint(config.start_from, with_teacher=True)
            config = config.with_defaults(**variant_of(self.start))
        self.config = config = with_accumulation(config, processes, begun.get("global batch"))
        self.global_batch = config.samples_a_process * processes

        with accelerator.local_main_process_first():
            self.rows = Rows(config, config.split, config.streaming)
        self.total_steps = _total_steps(config, self.rows.count, self.global_batch)
        self.identity = config.identity() | {
            "global batch": self.global_batch,
            "data": self.rows.identity(begun.get("data")),
        }
        self.fingerprints = [row.fingerprint() for row in self.rows.spread()]
        self.progress = self.checkpoints.progress(self.identity, self.fingerprints)
        if self.progress.step > self.total_steps:
            raise ValueError(f"{config.output} is at step {self.progress.step}, past the {self.total_steps} asked for.")
        if not self.progress.step and (config.output / "model").exists():
            raise ValueError(f"{config.output} holds a model but no checkpoint. Choose another output folder.")


def with_accumulation(config: TrainConfig, processes: int, begun_with: int | None = None) -> TrainConfig:
    """Unless it is given, a new run accumulates up to its least global batch, and a begun one to the one it has."""
    default = 1 if "batch_size" in config.model_fields_set else PAPERS_GLOBAL_BATCH
    wanted = begun_with or config.min_global_batch or default
    return config.with_defaults(accumulation=math.ceil(wanted / (config.batch_size * processes)))


def _total_steps(config: TrainConfig, rows: int | None, global_batch: int) -> int:
    if config.max_steps:
        return config.max_steps
    if not rows:
        raise ValueError(f"{config.dataset} does not state how many rows it has, so a stream needs `max_steps`.")
    return math.ceil(config.epochs * rows / global_batch)
