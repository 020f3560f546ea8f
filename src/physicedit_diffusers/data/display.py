"""A decoded frame as a player shows it."""

import struct
from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter
from PIL import Image, ImageFilter

from ..editing.images.colour import HLG, PQ, pq_levels

# By the signs of the display matrix's a, b, c and d.
TRANSPOSES = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}
WIDE_GAMUTS = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)
TABLE_SIDE = 64


class Display:
    """Applies a clip's crop, colour tags, pixel shape and display matrix. Frames larger than `max_side` shrink.

    `crop` is the container's clean aperture, as pixels from the top, bottom, left and right.
    """

    def __init__(self, pixel_aspect: float, crop: tuple[int, ...], max_side: int | None) -> None:
        self.pixel_aspect, self.crop, self.max_side = pixel_aspect, crop, max_side
        self._reformatter = VideoReformatter()

    def show(self, frame: av.VideoFrame) -> Image.Image:
        """Call it once for each frame, since it crops `frame` in place."""
        if any(self.crop):
            frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = self.crop
            frame.apply_cropping(unaligned=True)
        image = self._in_srgb(frame)
        if matrix := frame.side_data.get("DISPLAYMATRIX"):
            a, b, _, c, d = ((value > 0) - (value < 0) for value in struct.unpack_from("5i", bytes(matrix)))
            if (a, b, c, d) in TRANSPOSES:
                return image.transpose(TRANSPOSES[a, b, c, d])
        return image

    def _in_srgb(self, frame: av.VideoFrame) -> Image.Image:
        width, height = frame.width * self.pixel_aspect, frame.height
        scale = min(1, self.max_side / max(width, height)) if self.max_side else 1
        size = max(1, round(width * scale)), max(1, round(height * scale))
        is_wide = frame.color_trc in (PQ, HLG) or frame.color_primaries in WIDE_GAMUTS
        # The table would magnify the errors of FFmpeg's quick arithmetic.
        flags = Interpolation.BICUBIC | (Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT if is_wide else 0)
        plane = self._reformatter.reformat(frame, *size, format="rgb24", interpolation=flags, threads=1).planes[0]
        image = Image.frombytes("RGB", size, memoryview(plane), "raw", "RGB", plane.line_size)
        return image.filter(_colour_table(frame.color_trc, frame.color_primaries)) if is_wide else image


@cache
def _colour_table(transfer: int, primaries: int) -> ImageFilter.Color3DLUT:
    """HDR, which phones record by default, gets the tone curve of HDR photos.

    A table, because FFmpeg takes seconds to prepare for each clip, and converts frames before it shrinks them.
    """
    blue, green, red = np.indices([TABLE_SIDE] * 3) * (2**16 - 1) // (TABLE_SIDE - 1)
    colours = np.stack([red, green, blue], -1).reshape(TABLE_SIDE, -1, 3).astype(np.uint16)
    cube = av.VideoFrame.from_ndarray(colours, format="rgb48le")
    cube.color_trc, cube.color_primaries = transfer, primaries
    is_hdr = transfer in (PQ, HLG)
    # Asked for an ordinary curve, FFmpeg would clip all that is brighter than white paper.
    curve = PQ if is_hdr else ColorTrc.BT709
    converted = cube.reformat(dst_color_trc=curve, dst_color_primaries=ColorPrimaries.BT709)
    codes = converted.to_ndarray().astype(np.uint16)
    levels = pq_levels(2**16)[codes] / 255 if is_hdr else codes / (2**16 - 1)
    return ImageFilter.Color3DLUT(TABLE_SIDE, levels.astype(np.float32).ravel())
