"""The card's chart and contact sheet."""

import io
import textwrap
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..atomic import atomic_path
from .taxonomy import Category
from .video import FRAME_POSITIONS

MAX_BARS = 60
SHEET_ROWS = 5
THUMBNAIL = (208, 120)
CAPTION_HEIGHT = 30
GAP = 4


def draw_chart(counts: Counter[Category], path: Path) -> None:
    """One bar for each of the largest transitions, coloured by domain."""
    bars = sorted(counts.most_common(MAX_BARS), key=lambda bar: (bar[0].domain, -bar[1]))
    domains = list(dict.fromkeys(category.domain for category, _ in bars))
    figure = Figure(figsize=(8, 1.2 + 0.2 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colors = [f"C{domains.index(category.domain)}" for category, _ in bars]
    drawn = axes.barh(range(len(bars)), [count for _, count in bars], color=colors)
    labels = [f"{category.domain[:30]}: {category.transition[:40]}" for category, _ in bars]
    axes.set_yticks(range(len(bars)), labels, parse_math=False)
    axes.bar_label(drawn, fmt="{:,.0f}", padding=3)
    axes.set(xlabel="Rows", ylim=(len(bars) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    with atomic_path(path) as draft:
        figure.savefig(draft, format="png")


def draw_contact_sheet(shards: list[Path], path: Path) -> None:
    """The eight frames and the instruction of a few rows, from as many domains as fit."""
    first_shards = list({shard.parent: shard for shard in reversed(shards)}.values())[::-1][:SHEET_ROWS]
    rows = []
    for shard in first_shards:
        with pq.ParquetFile(shard) as file:
            rows += file.read_row_group(0).slice(0, SHEET_ROWS // len(first_shards)).to_pylist()
    column_width, row_height = THUMBNAIL[0] + GAP, CAPTION_HEIGHT + THUMBNAIL[1] + GAP
    sheet = Image.new("RGB", (len(FRAME_POSITIONS) * column_width + GAP, len(rows) * row_height), "white")
    for number, row in enumerate(rows):
        top = number * row_height
        caption = textwrap.shorten(f"{row['transition']}: {row['instruction']}", 190, placeholder="...")
        ImageDraw.Draw(sheet).text((GAP, top + 7), caption, "black", ImageFont.load_default(16))
        for column, frame in enumerate([row["source_image"], *row["keyframes"], row["target_image"]]):
            thumbnail = ImageOps.pad(Image.open(io.BytesIO(frame["bytes"])), THUMBNAIL, color="white")
            sheet.paste(thumbnail, (GAP + column * column_width, top + CAPTION_HEIGHT))
    with atomic_path(path) as draft:
        sheet.save(draft, "JPEG", quality=90)
