"""Running the stages over a build's clips and packing those that pass."""

from collections.abc import Collection
from typing import Any

from ...processes import join_processes
from ..packing import WouldShrink, check_destination
from .clips import Clip, list_clips
from .config import BuildConfig
from .dataset import PACK, Dataset
from .funnel import Step, funnel
from .overrides import Overrides
from .report import write_report
from .stages import annotation, camera, checksums, events, keyframes, principles, prompts, verification, videos
from .stages.base import Stage
from .stages.chat import ChatStage
from .store import Corrections, Store
from .transitions import Catalogue

GENERATING = (prompts.Prompts, videos.Videos)
SCREENING = (
    checksums.Checksums,
    events.Events,
    keyframes.Keyframes,
    camera.Camera,
    principles.Principles,
    verification.Verification,
    annotation.Annotation,
)


class Build:
    """One config's clips and stages.

    Example:
        clips = Build(BuildConfig.load(Path("dataset_scripts/footage.yaml"))).run()
    """

    def __init__(self, config: BuildConfig) -> None:
        self.config = config
        self.catalogue = Catalogue(config.transitions)
        self.overrides = Overrides(config.overrides)
        self.store = Store(config.output)
        self.dataset = Dataset(config, self.overrides, self.store)
        self.report = config.output / "report" / "index.html"
        self.steps: list[Step] = []
        """The funnel of the last run."""
        kinds = SCREENING if config.footage else GENERATING + SCREENING
        self.stages: list[Stage[Any]] = [kind(config, self.catalogue, self.overrides, self.store) for kind in kinds]

    def survey(self) -> list[Clip]:
        """Every clip, as far as the stored results take it. Computes and writes nothing."""
        clips = self.list_clips()
        for stage in self.stages:
            clips = _advance(stage, clips)
        return clips

    def run(self, names: Collection[str] = (), shrink: bool = False, redraw_splits: bool = False) -> list[Clip] | None:
        """Run the named stages, or all, and write the report. Returns the clips, in the main process only.

        Only with `shrink` may a finished dataset lose rows that no person dropped, and only with `redraw_splits` may
        a row change its split.
        """
        chosen = self.choose(names)
        check_destination(self.dataset.folder)
        for stage in self.stages:
            if stage.name in chosen and isinstance(stage, ChatStage):
                stage.client  # noqa: B018  A missing key should show now, not after days of making videos.
        rank, processes, _, wait_for_everyone = join_processes()
        # A process takes its clips through every stage alone, so the only wait is at the end.
        clips = self.list_clips()[rank::processes]
        self.store.create()
        if rank == 0:
            self.store.write_state(self.overrides.list_corrections())
        for stage in self.stages:
            if stage.name in chosen:
                with self.store.lock(stage.name, rank):
                    stage.run([clip for clip in clips if clip.status == "kept"], processes, show_progress=rank == 0)
            clips = _advance(stage, clips)
            if isinstance(stage, checksums.Checksums) and PACK in chosen and processes == 1 and not shrink:
                self.dataset.refuse_missing_files(clips)
        wait_for_everyone()
        if rank:
            return None
        if processes > 1:
            clips = self.survey()
        with self.store.lock(PACK, rank):
            try:
                if PACK in chosen:
                    self.dataset.pack(clips, shrink, redraw_splits)
            except WouldShrink:  # The report shows why.
                self._write_report(clips, is_packed=False)
                raise
            self._write_report(clips, is_packed=PACK in chosen)
        return clips

    def list_clips(self) -> list[Clip]:
        clips = list_clips(self.config, self.catalogue)
        self.overrides.check_names([clip.id for clip in clips], gone=self.store.packed())
        self.overrides.check_covers(self.store.read_state(Corrections), [clip.id for clip in clips])
        for entry in self.overrides.entries.values():
            if entry.transition and not self.catalogue.find(entry.transition):
                raise ValueError(f"{self.overrides.path}: {self.catalogue.unknown(entry.transition)}")
        for clip in clips:
            clip.override = self.overrides.of(clip.id)
        return clips

    def funnel(self, clips: list[Clip]) -> list[Step]:
        return funnel({stage.name: stage.unit for stage in self.stages}, clips, self.store.usage())

    def choose(self, names: Collection[str]) -> Collection[str]:
        """`names` if they are all stages, or every stage if there are none."""
        known = [*dict.fromkeys(stage.name for stage in self.stages), PACK]
        if unknown := set(names) - set(known):
            raise ValueError(f"This build has no stage `{min(unknown)}`. Its stages are: {', '.join(known)}.")
        return names or known

    def _write_report(self, clips: list[Clip], is_packed: bool) -> None:
        self.steps = self.funnel(clips)
        write_report(self.report, self.dataset, self.catalogue, self.steps, clips, is_packed)


def _advance(stage: Stage[Any], clips: list[Clip]) -> list[Clip]:
    stopped = [clip for clip in clips if clip.status != "kept"]
    return stopped + stage.load([clip for clip in clips if clip.status == "kept"])
