"""A build's dataset: the rows that it gets, those that it may lose, and those that are held out."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from ...editing.public_fields import get_public_name
from ..packing import Example, Outcome, Provenance, WouldShrink, finished_rows, pack
from ..schema import Annotation, id_hash, split_of
from .clips import Clip
from .config import BuildConfig
from .overrides import Overrides, take_of
from .store import Splits, Store

PACK = "pack"
HELD_OUT_SHARE, ENOUGH_HELD_OUT = 0.2, 20


class Dataset:
    """A file counts by its checksum, so one that is renamed or sorted into another folder stays the same take."""

    def __init__(self, config: BuildConfig, overrides: Overrides, store: Store) -> None:
        self.config, self.overrides, self.store = config, overrides, store
        self.folder = config.output / "dataset"

    def refuse_missing_files(self, clips: list[Clip]) -> None:
        """`pack` would refuse too, but only after the requests are paid for."""
        present = {clip.take for clip in clips} | {clip.checksum for clip in clips}
        self._check_overrides(clips)
        missing = [row for row in finished_rows(self.folder) if not {take_of(row), self._checksum_of(row)} & present]
        if lost := [row for row in missing if self.overrides.of(row).action != "drop"]:
            raise WouldShrink(self.folder, lost)

    def pack(self, clips: list[Clip], shrink: bool, redraw_splits: bool) -> None:
        self._check_overrides(clips)
        earlier, kept = finished_rows(self.folder), [clip for clip in clips if clip.status == "kept"]
        if not kept and (shrink or not earlier):
            return
        known_splits = {} if redraw_splits else self._read_splits()
        held_out = _choose_held_out(kept, known_splits)
        splits = {name: "validation" if c.take in held_out else "train" for c in kept for name in (c.take, c.checksum)}
        examples = [self._example(clip, splits[clip.take]) for clip in kept]
        # A failure's text can name private hosts and paths, and the dataset's report gets published.
        left_out = [
            Outcome(clip.id, clip.status, clip.stopped_at + ("" if clip.is_unfinished else f": {clip.reason}"))
            for clip in clips
            if clip.status != "kept"
        ]
        may_remove = earlier if shrink else self._released(clips, earlier)
        report = pack(examples, self.folder, _provenance(self.config, kept), left_out, may_remove=may_remove)
        outcomes = {outcome.id: outcome for outcome in report}
        for clip in kept:
            if (outcome := outcomes[clip.id]).status != "kept":
                clip.stop(outcome.status, PACK, outcome.detail)
        self.store.write_state(Splits(splits=known_splits | splits))
        self.store.add_packed({clip.take: clip.checksum for clip in kept})

    def _check_overrides(self, clips: list[Clip]) -> None:
        """A clip that was dropped and then renamed must not slip back in."""
        present = {clip.checksum for clip in clips}
        gone = [take for take, checksum in self._packed.items() if checksum not in present]
        self.overrides.check_names({clip.take for clip in clips}, gone)

    def _released(self, clips: list[Clip], earlier: set[str]) -> set[str]:
        """The rows that a person dropped or trimmed away, and those that live on under other ids."""
        checksums = {clip.take: clip.checksum for clip in clips}
        source = {row: self._checksum_of(row) or checksums.get(take_of(row), "") for row in earlier}
        before = Counter(source.values())
        now = Counter(clip.checksum for clip in clips if clip.status in ("kept", "dropped"))
        events = {clip.id for clip in clips if clip.checksum}

        def lives_on(row: str) -> bool:
            needed = 1 if self.overrides.of(take_of(row)).trim else before[source[row]]
            return row not in events and bool(source[row]) and now[source[row]] >= needed

        return {row for row in earlier if self.overrides.of(row).action == "drop" or lives_on(row)}

    def _read_splits(self) -> dict[str, str]:
        """By a take's id and by its checksum. A dataset may be older than the work folder's record of them."""
        splits = self.store.read_state(Splits).splits
        for split in ("train", "validation"):
            rows = finished_rows(self.folder, split)
            splits |= {name: split for row in rows for name in (take_of(row), self._checksum_of(row)) if name}
        return splits

    def _example(self, clip: Clip, split: str) -> Example:
        transition = clip.known_transition
        annotation = Annotation(
            id=clip.id,
            domain=transition.domain,
            sub_domain=transition.sub_domain,
            transition=transition.name,
            generation_prompt=clip.prompt,
            principles=clip.principles,
            **clip.texts,
        )
        return replace(Example.from_file(annotation, clip.file, self.config.max_side, clip.span), split=split)

    def _checksum_of(self, row: str) -> str | None:
        return self._packed.get(take_of(row))

    @cached_property
    def _packed(self) -> dict[str, str]:
        return self.store.packed()


def _choose_held_out(kept: list[Clip], known_splits: dict[str, str]) -> set[str]:
    """The takes for `validation`: those that the id's hash picks, and more if they are few.

    A take's events share a scene, so they stay together. No take changes its split, since a model may have seen it.
    """
    takes = {clip.take: known_splits.get(clip.checksum, known_splits.get(clip.take)) for clip in kept}
    held_out = {take for take, split in takes.items() if (split or split_of(take)) == "validation"}
    candidates = sorted((take for take, split in takes.items() if not split and take not in held_out), key=id_hash)
    target_count = min(max(round(HELD_OUT_SHARE * len(takes)), len(takes) > 1), ENOUGH_HELD_OUT)
    return held_out | set(candidates[: max(target_count - len(held_out), 0)])


def _provenance(config: BuildConfig, kept: list[Clip]) -> Provenance:
    def models(stage: str) -> str:
        names = sorted({clip.models[stage] for clip in kept if stage in clip.models})
        return " and ".join(f"`{get_public_name(name)}`" for name in names) or "no model"

    clips = "Footage supplied by the dataset's maker."
    if config.prompts:
        clips = (
            f"Model-made: generated by `{get_public_name(config.videos.model)}` from prompts by {models('prompts')}."
        )
    annotations = (
        f"Model-made: {models('principles')} proposed the principles, {models('verification')} judged them, "
        f"and {models('annotation')} wrote the instructions and the reasoning."
    )
    corrections = {clip.id: clip.override.changes for clip in kept if clip.override.changes}
    return Provenance(config.title, clips, annotations, config.credit, config.license, corrections)
