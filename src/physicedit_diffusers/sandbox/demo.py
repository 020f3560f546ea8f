"""One picture of the sandbox model's work: for each transition, the source, its edit and the nearest true outcome."""

import textwrap
from functools import partial
from typing import Any

import torch
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageStat

from ..editing.pipeline import PhysicEditPipeline
from .model import NOTICE
from .pen import SIDE
from .world import Clip

ROWS = ("Source", "Edit", "True\noutcome")
PANEL, GAP, MARGIN, HEADER, CAPTION = 5 * SIDE // 4, 8, 84, 48, 100
INK, GREY = "#1c1f26", "#5b6270"


def draw_demo(pipe: PhysicEditPipeline, clips: list[Clip]) -> tuple[Image.Image, list[str]]:
    """Edit each clip's first frame without guidance, which overshoots here. Returns the picture and the reasonings."""
    sources = [clip.frame(0) for clip in clips]
    instructions = [clip.instruction for clip in clips]
    generator = torch.Generator().manual_seed(0)
    output: Any = pipe(sources, instructions, true_cfg_scale=1, generator=generator, keep_detail=False)

    pitch = PANEL + GAP
    bottom = HEADER + len(ROWS) * pitch
    sheet = Image.new("RGB", (MARGIN + len(clips) * pitch, bottom + CAPTION), "white")
    draw, large, small = ImageDraw.Draw(sheet), ImageFont.load_default(15), ImageFont.load_default(13)
    for row, label in enumerate(ROWS):
        draw.text((GAP, HEADER + row * pitch + PANEL / 2), label, INK, large, "lm")
    draw.text((GAP, bottom), "Generated\nreasoning", GREY, small)
    for column, clip in enumerate(clips):
        left, edit = MARGIN + column * pitch, output.images[column]
        draw.text((left, HEADER - 8), textwrap.fill(clip.instruction, 21), INK, large, "ld", spacing=0)
        for row, picture in enumerate((sources[column], edit, min(clip.answers(), key=partial(_distance, edit)))):
            sheet.paste(picture.resize((PANEL, PANEL), Image.Resampling.LANCZOS), (left, HEADER + row * pitch))
        draw.text((left, bottom), textwrap.fill(output.reasoning[column], 25), GREY, small)
    draw.text((MARGIN, sheet.height - 8), NOTICE, INK, small, "ld")
    return sheet, output.reasoning


def _distance(first: Image.Image, second: Image.Image) -> float:
    return sum(ImageStat.Stat(ImageChops.difference(first, second)).mean)
