"""Parquet shards: which rows go in each, and writing one."""

import hashlib
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from ..atomic import atomic_path
from .encoding import excerpt
from .schema import FEATURES, FORMAT_VERSION, VIDEO_FEATURES, Annotation, id_hash, split_of
from .video import FRAME_POSITIONS, Span, picture_track, read_frames

ROWS_PER_SHARD = 256
ROWS_PER_GROUP = 16
BYTES_PER_GROUP = 64 * 2**20
MAX_VIDEO_BYTES = 100 * 2**20
JPEG_QUALITY = 95

# The two kinds of shard, by the name of their folder.
KINDS = {"images": FEATURES, "videos": VIDEO_FEATURES}

Rows = dict[str, dict[str, Any]]


class Footage(NamedTuple):
    """The source, six keyframes and the target, and the clip's file if it belongs in the `video` config."""

    frames: Sequence[Image.Image]
    video: bytes | None = None


@dataclass(frozen=True)
class Example:
    """A row to be. `load` runs in a thread and may raise `UnreadableClip`; `stamp` changes when its result does.

    Without a `split`, the id decides it.
    """

    annotation: Annotation
    load: Callable[[], Footage]
    stamp: str
    split: str | None = None

    @classmethod
    def from_file(
        cls, annotation: Annotation, clip: Path, max_side: int | None = None, span: Span | None = None
    ) -> Self:
        """From someone's own clip, or `span` of it. Only its picture goes into the `video` config, up to 100 MiB."""

        def load() -> Footage:
            frames = read_frames(clip, max_side=max_side, span=span)
            if span:
                return Footage(frames, excerpt(clip, span, max_side))
            return Footage(frames, picture_track(clip) if clip.stat().st_size <= MAX_VIDEO_BYTES else None)

        with clip.open("rb") as file:
            stamp = f"{hashlib.file_digest(file, 'sha256').hexdigest()} {max_side}"
        return cls(annotation, load, f"{stamp} {span.start} {span.end}" if span else stamp)

    def encode(self) -> Rows:
        """This example's row for each kind of shard."""
        frames, video = self.load()
        if len(frames) != len(FRAME_POSITIONS):
            raise ValueError(f"{self.annotation.id} has {len(frames)} frames, not {len(FRAME_POSITIONS)}.")
        source, *keyframes, target = ({"bytes": _jpeg(frame)} for frame in frames)
        text = self.annotation.model_dump() | {"verification_score": self.annotation.verification_score}
        rows = {"images": text | {"source_image": source, "keyframes": keyframes, "target_image": target}}
        if video:
            rows["videos"] = text | {"video": {"bytes": video, "path": _video_name(self.annotation.id, video)}}
        return rows


class Shard(NamedTuple):
    """`name` ends in a digest of all that goes into the shard, so a file of that name never needs writing again."""

    name: str
    examples: list[Example]


def plan_shards(examples: Iterable[Example]) -> list[Shard]:
    """Group by domain and split, in an order that mixes each domain's transitions, for the sake of streaming."""
    groups = defaultdict(list)
    for example in sorted(examples, key=lambda example: id_hash(example.annotation.id)):
        split = example.split or split_of(example.annotation.id)
        groups[f"{config_name(example.annotation.domain)}/{split}"].append(example)
    shards = []
    for prefix, group in sorted(groups.items()):
        for number, start in enumerate(range(0, len(group), ROWS_PER_SHARD)):
            members = group[start : start + ROWS_PER_SHARD]
            contents = [FORMAT_VERSION, *((member.annotation.model_dump_json(), member.stamp) for member in members)]
            shards.append(Shard(f"{prefix}-{number:05}-{digest(contents)}.parquet", members))
    return shards


def config_name(domain: str) -> str:
    """A domain's name as a config and a folder."""
    name = re.sub(r"\W+", "_", domain.lower()).strip("_")[:60]
    return f"{name}_domain".lstrip("_") if name in ("", "default", "video") else name


def digest(values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]


def stored_ids(path: Path) -> set[str] | None:
    """The ids in a shard's file, or `None` if it is missing or cut short."""
    try:
        return set(pq.read_table(path, columns=["id"])["id"].to_pylist())
    except (FileNotFoundError, pa.ArrowInvalid):
        return None


def write_shard(folder: Path, name: str, encoded: Iterable[Rows]) -> None:
    """Write the file of each kind that gets a row. The images' file appears last, and so marks the shard as done."""
    with ExitStack() as stack:
        writers: dict[str, Callable[[dict[str, Any]], None]] = {}
        for rows in encoded:
            for kind, row in rows.items():
                if kind not in writers:
                    writers[kind] = stack.enter_context(_row_writer(folder / kind / name, KINDS[kind].arrow_schema))
                writers[kind](row)


@contextmanager
def _row_writer(path: Path, schema: pa.Schema) -> Iterator[Callable[[dict[str, Any]], None]]:
    group: list[pa.Table] = []

    def flush() -> None:
        if group:
            writer.write_table(pa.concat_tables(group))
            group.clear()

    def add(row: dict[str, Any]) -> None:
        group.append(pa.Table.from_pylist([row], schema))
        if len(group) == ROWS_PER_GROUP or sum(table.nbytes for table in group) > BYTES_PER_GROUP:
            flush()

    with atomic_path(path) as draft, pq.ParquetWriter(draft, schema, use_dictionary=False) as writer:
        yield add
        flush()


def _video_name(row_id: str, video: bytes) -> str:
    """The Hub's viewer takes the format from the suffix. `datasets` would prefer a local file of the same name."""
    return digest(row_id) + {b"GIF8": ".gif", b"\x1aE\xdf\xa3": ".mkv"}.get(video[:4], ".mp4")


def _jpeg(image: Image.Image) -> bytes:
    # Pillow lets other threads run while it encodes to a real file, but not to a buffer.
    with tempfile.TemporaryFile() as file:
        (image if image.mode == "RGB" else image.convert("RGB")).save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0)
        file.seek(0)
        return file.read()
