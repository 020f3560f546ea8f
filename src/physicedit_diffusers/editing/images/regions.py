"""The geometry of a masked edit: the crop that the model sees, and the feathering of the mask's edge."""

import math

import torch
from PIL import Image

from .filters import Box, as_planes, blur, dilate, erode, ramp

FEATHER_WIDTH = 0.024  # of the longer side of the working size
MAX_CROP_ASPECT = 2  # a narrower crop is widened, so that the model sees more than a strip


def crop_around(mask: Image.Image, padding: int) -> Box:
    """The mask's white with `padding` pixels around it, inside the photo."""
    if padding < 0 or padding != int(padding):
        raise ValueError(f"`padding_mask_crop` must be a whole number of pixels, not {padding}.")
    left, top, right, bottom = mask.getbbox() or (0, 0, *mask.size)
    least = math.ceil((max(right - left, bottom - top) + 2 * padding) / MAX_CROP_ASPECT)

    def span(start: int, end: int, limit: int) -> tuple[int, int]:
        start, end = max(start - int(padding), 0), min(end + int(padding), limit)
        length = min(max(end - start, least), limit)
        start = min(max((start + end - length) // 2, 0), limit - length)
        return start, start + length

    (left, right), (top, bottom) = span(left, right, mask.width), span(top, bottom, mask.height)
    return left, top, right, bottom


def feather_mask(mask: Image.Image, size: tuple[int, int]) -> torch.Tensor:
    """The mask as (1, height, width) weights at `size`, fading out towards its edge on the inside.

    The fade is `FEATHER_WIDTH` wide, or ends before the mask's centerline, so a thin stroke reaches full strength.
    """
    weights, width = as_planes(mask.resize(size, Image.Resampling.BOX)) / 255, math.ceil(FEATHER_WIDTH * max(size))
    is_inside = weights > 0
    depth = _measure_depth(is_inside, width)
    is_centerline = is_inside & (depth == dilate(depth, 1))
    # 0 at the edge, and 1 on the centerline.
    position = depth / (depth + _measure_depth(~is_centerline, width)).clamp_min(1)
    smoothed = torch.where(depth > 2, blur(position, 1), position)
    return weights * ramp(smoothed, 0, 0.7)


def _measure_depth(region: torch.Tensor, limit: int) -> torch.Tensor:
    """Each pixel's Chebyshev distance to the outside of a boolean `region`, up to `limit`."""
    layer, depth = region.byte(), torch.zeros_like(region, dtype=torch.int16)
    for _ in range(limit):
        depth += layer
        layer = erode(layer, 1)
    return depth
