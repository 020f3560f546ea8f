"""The dataset card. Its configs are what `load_dataset` reads, and every count comes from the shards."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import pyarrow.parquet as pq
from datasets import DatasetInfo, SplitDict, SplitInfo
from datasets.info import DatasetInfosDict
from huggingface_hub import DatasetCardData, metadata_load
from yaml import YAMLError

from ..atomic import write_text
from .figures import draw_chart, draw_contact_sheet
from .schema import FORMAT_VERSION, check_version
from .shards import KINDS, digest
from .taxonomy import Category

TAG = "physicedit-diffusers"


@dataclass(frozen=True)
class Provenance:
    """What only the caller knows. The card claims nothing else about where the data came from.

    `clips` and `annotations` are Markdown sentences that say who or which model made them, `credit` names the makers
    and their terms, and `license` is a Hub licence id. `corrections` says, by a row's id, what a person changed.
    """

    title: str
    clips: str
    annotations: str
    credit: str = ""
    license: str | None = None
    corrections: Mapping[str, str] = field(default_factory=dict)


def write_card(folder: Path, name: str, files: list[Path], provenance: Provenance, statuses: Counter[str]) -> None:
    """Write the card and its figures in `folder`, for the dataset `name` of these shards, wherever they now lie."""
    shards = [path for path in files if path.match("images/*/*")]
    counts: Counter[Category] = Counter()
    for shard in shards:
        counts.update(Category(**row) for row in pq.read_table(shard, columns=list(Category._fields)).to_pylist())
    counts = Counter(dict(sorted(counts.items())))
    domains: Counter[str] = Counter()
    for category, count in counts.items():
        domains[category.domain] += count

    patterns = {"default": "images/*"} | {shard.parent.name: f"images/{shard.parent.name}" for shard in shards}
    infos, configs = DatasetInfosDict(), []
    for config, pattern in (patterns | {"video": "videos/*"}).items():
        if splits := _splits(files, pattern):
            infos[config] = DatasetInfo(features=KINDS[pattern.partition("/")[0]], splits=splits, config_name=config)
            configs.append(_config(config, pattern, splits, shards))
    metadata = DatasetCardData(
        pretty_name=provenance.title,
        license=provenance.license,
        task_categories=["image-to-image"],
        tags=["physics", "image-editing", TAG],
        configs=configs,
    )
    infos.to_dataset_card_data(metadata)

    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"plain": _plain, "number": "{:,}".format}
    body = environment.from_string(resources.files(__package__).joinpath("card.md.jinja").read_text("utf-8")).render(
        provenance=provenance,
        folder=name,
        infos=infos,
        counts=counts,
        domains=domains,
        statuses=statuses,
    )
    write_text(folder / "README.md", f"---\n{metadata.to_yaml()}\n---\n\n{body}")
    draw_chart(counts, folder / "assets" / "transitions.png")
    draw_contact_sheet(shards, folder / "assets" / "examples.jpg")


def is_our_card(path: Path) -> bool:
    """Whether `write_card` wrote this file. One of a newer format is refused."""
    try:
        metadata = metadata_load(path) or {}
    except (FileNotFoundError, ValueError, YAMLError):
        return False
    versions = [config["version"] for config in metadata.get("configs") or [] if "version" in config]
    if not versions or TAG not in (metadata.get("tags") or []):
        return False
    check_version(versions[0], path.parent)
    return True


def _splits(files: list[Path], pattern: str) -> SplitDict:
    splits = SplitDict()
    for split in ("train", "validation"):
        if paths := [path for path in files if path.match(f"{pattern}/{split}-*.parquet")]:
            rows = sum(pq.read_metadata(path).num_rows for path in paths)
            splits.add(SplitInfo(split, num_bytes=sum(path.stat().st_size for path in paths), num_examples=rows))
    return splits


def _config(name: str, pattern: str, splits: SplitDict, shards: list[Path]) -> dict[str, Any]:
    return {
        "config_name": name,
        "version": f"{FORMAT_VERSION}.0.0",
        # `datasets` keys its cache of a folder on the card alone, and would otherwise serve stale rows.
        "description": f"Contents {digest([shard.name for shard in shards])}",
        "data_files": [{"split": split, "path": f"data/{pattern}/{split}-*.parquet"} for split in splits],
    }


def _plain(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))
