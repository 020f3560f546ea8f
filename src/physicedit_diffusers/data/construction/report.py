"""The page on which a person finds any clip, sees why it met its fate, and overrules that."""

from collections import Counter, defaultdict
from pathlib import Path

from ...pages import Collection, Item, Page
from ..packing import finished_rows
from ..video import FRAME_POSITIONS
from .clips import Clip
from .dataset import Dataset
from .funnel import STATUSES, Step
from .overrides import TEXTS
from .stages.keyframes import strip_path
from .transitions import Catalogue

TONES = {"kept": "good", "rejected": "bad", "dropped": "bad", "supported": "good", "contradicted": "bad"}
SEARCHED_LENGTH = 300  # of a clip's text, all of which lies in the page itself


def write_report(
    path: Path, dataset: Dataset, catalogue: Catalogue, steps: list[Step], clips: list[Clip], is_packed: bool
) -> None:
    page = Page(path, str(__package__))
    page.environment.globals |= {"tones": defaultdict(lambda: "doubt", TONES), "positions": FRAME_POSITIONS}
    rows = {split: finished_rows(dataset.folder, split) for split in ("train", "validation")}

    def item(clip: Clip) -> Item:
        strip = clip.frame_size and page.add_copy(f"{clip.digest}.jpg", strip_path(dataset.store, clip.digest))
        splits = [split for split, ids in rows.items() if clip.id in ids]
        facets = {
            "Status": [clip.status],
            "Stopped at": [clip.stopped_at] * bool(clip.stopped_at),
            "Transition": [clip.known_transition.name],
            "Split": splits,
            "Corrected": ["yes"] * bool(clip.override.action or clip.override.changes),
        }
        values = {name: clip.texts.get(name, "") for name in TEXTS}
        html = page.render("clip.html.jinja", clip=clip, strip=strip, splits=splits, values=values)
        text = f"{clip.reason} {clip.texts.get('instruction') or clip.prompt}"
        return Item(clip.id, html, text.strip()[:SEARCHED_LENGTH], facets)

    by_transition: dict[str, Counter[str]] = defaultdict(Counter)
    for clip in clips:
        by_transition[clip.known_transition.name][clip.status] += 1
    totals = Counter(clip.status for clip in clips)
    overrides = dataset.overrides.path
    page.write(
        "report.html.jinja",
        Collection(map(item, sorted(clips, key=_order)), noun="clips"),
        title=dataset.config.title,
        statuses=STATUSES,
        totals=totals,
        steps=steps,
        by_transition=by_transition,
        rows={split: len(ids) for split, ids in rows.items()},
        is_packed=is_packed and totals["kept"],
        transitions=[transition.name for transition in catalogue.select()],
        overrides_name=overrides.name if overrides else "overrides.yaml",
        overrides_text=overrides.read_text("utf-8-sig", "replace") if overrides and overrides.exists() else "",
    )
    for stale in path.parent.glob("page-*.html"):  # of a work folder's format 1
        stale.unlink()


def _order(clip: Clip) -> tuple[bool, str, int, str]:
    """Clips with nothing to show yet come last, and a take's tenth event after its ninth."""
    return clip.status == "pending" and not clip.frame_size, clip.take, len(clip.id), clip.id
