"""A whole run: setting up, stepping, recording, stopping and resuming."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, tqdm
from filelock import FileLock, Timeout

from ..editing.hub.repository import lasting_name
from ..editing.hub.sources import locate
from ..editing.hub.steps import TRAINING_DTYPES
from ..fitting.anatomy import model_sizes
from ..fitting.machine import Machine
from .batches import StepRows
from .config import TrainConfig
from .features import FrozenEncoders, load_structure_encoder
from .memory import REMEDIES, check_disk, check_memory
from .model import build_model, load_base, own_weights, start_from
from .notices import announce
from .optimizer import learning_rate
from .plan import Plan
from .result import write_model
from .rows import Position, Unusable
from .skipping import SkippedRows
from .state import Progress
from .trainer import Trainer, start_accelerator
from .validation import Validation


def train(config: TrainConfig) -> bool:
    """Train, or resume, and write `model` in the output folder. `False` means that a signal stopped the run first."""
    accelerator, config = start_accelerator(config)
    with ExitStack() as stack:
        if accelerator.is_main_process:
            stack.enter_context(_reserved(config.output))
        plan = Plan(accelerator, config)
        is_finished = plan.progress.step == plan.total_steps or _advance(Run(accelerator, plan))
        if is_finished and accelerator.is_main_process:
            write_model(plan.checkpoints.saved()[-1], config.output / "model")
    accelerator.wait_for_everyone()
    return is_finished


class Run:
    def __init__(self, accelerator: Accelerator, plan: Plan) -> None:
        """Whatever can be refused without the base is refused before it loads."""
        config = self.config = plan.config
        self.accelerator, self.plan, self.rows, self.progress = accelerator, plan, plan.rows, plan.progress
        self.saved_step = self.progress.step
        shards = accelerator.num_processes if accelerator.is_fsdp2 else 1
        check_memory(config, model_sizes(locate(config.base)), shards, Machine.detect(accelerator.device))
        self.validation = Validation(config) if config.validation.every else None

        dtype = TRAINING_DTYPES[str(config.precision)]
        structure_encoder = load_structure_encoder(config.teacher, dtype) if config.num_queries else None
        self.pipe = load_base(config, dtype)
        self.pipe.set_progress_bar_config(disable=True)
        model = build_model(self.pipe, structure_encoder, config, accelerator.device)
        if plan.start:
            start_from(model, plan.start, str(config.start_from))
            plan.start = None  # gigabytes that are needed no more
        self.encoders = FrozenEncoders(self.pipe, structure_encoder, config)
        self.resolution = self.encoders.working_resolution(self.rows.spread())
        self.trainer = Trainer(accelerator, model, self.encoders, config)
        if accelerator.is_main_process:
            check_disk(config, sum(weight.numel() for weight in own_weights(model).values()))
        if self.validation:
            self.validation.drop_unusable(self.trainer)
        if self.progress.step:
            plan.checkpoints.restore(own_weights(model), self.trainer.optimizer)
        self.skipped = SkippedRows(config, self.rows.count, self._still_unusable(), accelerator.is_main_process)

    def advance(self) -> bool:
        """Step to the end or to a signal, and save."""
        trainer, total = self.trainer, self.plan.total_steps
        begin = f"Resuming from step {self.progress.step:,} of" if self.progress.step else "Training up to step"
        announce(
            f"{begin} {total:,}, with a global batch of {trainer.global_batch}. "
            f"The model will edit at the area of {self.resolution} × {self.resolution} pixels."
        )
        shares = self.rows.shares(self.progress.position, trainer.global_batch, trainer.share)
        steps = trainer.batcher.load_ahead(shares)
        interval = 0.1 if sys.stderr.isatty() else 30
        bar = tqdm(initial=self.progress.step, total=total, unit="step", mininterval=interval)
        with closing(steps), bar, _stop_requests() as stop:
            while self.progress.step < total:
                began = time.perf_counter()
                if not (loaded := self._next_rows(steps, stop)):
                    break
                metrics = self._step(*loaded, began)
                bar.set_postfix({name: metrics[name] for name in ("diffusion", "transition") if name in metrics}, False)
                bar.update()
                if self._is_due(self.config.save_every):
                    self._save()
                if self.validation and self._is_due(self.config.validation.every):
                    self.validation.run(trainer, self.resolution, self.progress.step)
            self._save()
        self.skipped.sum_up()
        if self.progress.step == total and not self.saved_step:
            raise ValueError(f"None of the rows of these {total} steps could be used, so there is no model.")
        return self.progress.step == total

    def _next_rows(
        self, steps: Iterator[tuple[StepRows, Position]], stop: threading.Event
    ) -> tuple[StepRows, Position, int] | None:
        """This process's rows, the position after them, and how many rows all processes skip. `None` means stop.

        All processes reach the same verdict, so that they can save together before one of them raises.
        """
        rows: StepRows = []
        fault = None
        try:
            rows, position = next(steps)
        except Exception as error:
            fault = error
        reports = gather_object([(stop.is_set() or bool(fault), [row for row in rows if isinstance(row, Unusable)])])
        if not any(must_stop for must_stop, _ in reports):
            unusable = [row for _, own in reports for row in own]
            try:
                self.skipped.add(unusable, rows_read=(self.progress.step + 1) * self.trainer.global_batch)
                return rows, position, len(unusable)
            except ValueError as error:
                fault = error
        if fault:
            self._save()
            raise fault
        return None

    def _step(self, rows: StepRows, position: Position, skipped: int, began: float) -> dict[str, float]:
        step, samples, waited = self.progress.step, self.trainer.global_batch - skipped, time.perf_counter() - began
        metrics = {}
        if samples:
            rate = learning_rate(self.config, step, self.plan.total_steps)
            metrics = self.trainer.step(rows, step, rate, skipped, step / self.plan.total_steps)
            seconds = time.perf_counter() - began
            pace = {"samples_per_second": samples / seconds, "data_wait_share": waited / seconds}
            self.accelerator.log(metrics | pace | {"learning_rate": rate}, step=step + 1)
        self.progress = Progress(step + 1, position, self.skipped.rows)
        return metrics

    def _still_unusable(self) -> Iterator[Unusable]:
        """Of the rows that were skipped before, those that are not repaired. A stream's cannot be looked up."""
        for row in self.progress.skipped:
            now = row if row.number is None else self.trainer.batcher.load(*self.rows.at([row.number]))
            if isinstance(now, Unusable):
                yield now

    def _is_due(self, every: int) -> bool:
        return self.progress.step % every == 0 or self.progress.step == self.plan.total_steps

    def _save(self) -> None:
        # A run that has only skipped rows saves nothing, which leaves its settings free to be corrected.
        if self.progress.step > self.saved_step and self.trainer.optimizer.state:
            index = {"base_model": lasting_name(self.config.base), "working_resolution": self.resolution}
            facts = {"identity": self.plan.identity, "fingerprints": self.plan.fingerprints, "model": index}
            self.plan.checkpoints.save(self.progress, facts, own_weights(self.trainer.model), self.trainer.optimizer)
            self.saved_step = self.progress.step


def _advance(run: Run) -> bool:
    run.accelerator.init_trackers("logs")
    try:
        is_finished = run.advance()
    except torch.OutOfMemoryError as error:
        raise ValueError(f"The GPU ran out of memory. Lower `batch_size` or `resolution`. {REMEDIES}") from error
    finally:
        for tracker in run.accelerator.trackers:
            tracker.finish()
    if not is_finished:
        announce(f"Stopped after step {run.progress.step}. Run the same command to resume.")
    return is_finished


@contextmanager
def _reserved(output: Path) -> Iterator[None]:
    try:
        lock = FileLock(output / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise ValueError(f"Another run is writing to {output}.") from error
    with lock:
        yield


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C set the event instead of ending the process."""
    stop = threading.Event()
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    handlers: dict[Any, Any] = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
