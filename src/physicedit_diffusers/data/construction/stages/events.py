"""The spans in which something happens. From here on, each is a clip of its own."""

from collections import Counter
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ...video import Span
from ..clips import Clip
from ..events import ends_differ, find_events
from ..overrides import event_ids
from .base import Stage


class Spans(BaseModel):
    spans: list[Span | None]
    """`None` is the whole clip."""


class Events(Stage[Spans]):
    """A generated clip is one transition from end to end, as in the paper, so it is only checked for a change."""

    name, title, folder = "keyframes", "events", "events"
    record = Spans

    def skips(self, clip: Clip) -> bool:
        return bool(clip.override.trim) or not self.config.events.find or clip.checksum in self.store.whole

    def inputs(self, clip: Clip) -> Any:
        return [clip.checksum, bool(self.config.footage), self.config.events.min_pause, self.config.events.min_area]

    def compute(self, clip: Clip) -> Spans:
        settings = self.config.events
        if not self.config.footage:
            return Spans(spans=[None] if ends_differ(clip.file, settings.min_area) else [])
        found = find_events(clip.file, settings.min_pause, settings.min_area)
        return Spans(spans=[None if span == (0, found.seconds) else span for span in found.spans])

    def accept(self, clip: Clip, record: Spans) -> None:
        clip.spans = record.spans

    def load(self, clips: list[Clip]) -> list[Clip]:
        parts = [part for clip in super().load(clips) for part in self._split(clip)]
        self.overrides.check_events(Counter(part.take for part in parts if part.status == "kept"))
        return parts

    def _split(self, take: Clip) -> list[Clip]:
        if take.status != "kept":
            return [take]
        spans = list(take.spans) or [None]
        while self.overrides.adds_event(take.id, len(spans) + 1):
            spans.append(None)
        parts = []
        for row_id, span in zip(event_ids(take.id, len(spans)), spans, strict=True):
            override = self.overrides.of(row_id)
            part = replace(take, id=row_id, override=override, span=Span(*override.trim) if override.trim else span)
            if override.transition:
                part.transition = self.catalogue.find(override.transition)
            parts.append(part)
        return parts
