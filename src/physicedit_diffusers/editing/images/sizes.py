"""The sizes of an edit. A size is (width, height) in pixels, as in Pillow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from ..defaults import MAX_RESOLUTION, MIN_RESOLUTION
from .colour import to_srgb
from .filters import Box
from .masks import open_mask
from .photos import Photo, open_original, open_photo
from .regions import crop_around

Size = tuple[int, int]

MAX_ASPECT = 32
SIDE_MULTIPLE = 32


@dataclass(frozen=True, eq=False)
class Sources:
    """The photos of one edit, resized for the model. The last one is the one that is edited."""

    images: list[Image.Image]
    original: Image.Image  # of the last, at the result's size
    mask: Image.Image | None  # at the result's size
    box: Box  # the part of the result that the model sees

    @property
    def grid(self) -> Size:
        """The last image and the model's picture share it."""
        return self.images[-1].size

    @property
    def result_size(self) -> Size:
        return self.original.size


def prepare_sources(
    photos: Sequence[Photo],
    resolution: int,
    token_side: int,
    height: int | None = None,
    width: int | None = None,
    mask_image: Photo | None = None,
    padding_mask_crop: int | None = None,
    working_resolution: int | None = None,
) -> Sources:
    """Open and resize `photos` for a model with `token_side` pixels a token.

    It works at an area of `working_resolution`², or else at `height` × `width`, or else at an area of `resolution`².
    """
    if working_resolution is not None and working_resolution not in range(MIN_RESOLUTION, MAX_RESOLUTION + 1):
        limits = f"{MIN_RESOLUTION} to {MAX_RESOLUTION}"
        raise ValueError(f"`working_resolution` must be an integer from {limits}, got {working_resolution}.")
    others, original = [open_photo(photo) for photo in photos[:-1]], open_original(photos[-1])
    for image in (*others, original):
        _check_aspect(image.size)
    mask = None if mask_image is None else open_mask(mask_image, original)
    asked = None if height is None and width is None else _requested_size(original.size, height, width)
    area = working_resolution**2 if working_resolution else math.prod(asked) if asked else resolution**2
    if padding_mask_crop is not None:
        if mask is None:
            raise ValueError("`padding_mask_crop` needs a `mask_image`.")
        box = crop_around(mask, padding_mask_crop)
        seen = to_srgb(original.crop(box))
        grid = fit_area(seen.size, area)
    else:
        seen, grid = to_srgb(original), fit_area(asked or original.size, area)
        if asked and not working_resolution:
            grid = (math.ceil(asked[0] / token_side) * token_side, math.ceil(asked[1] / token_side) * token_side)
        if asked:
            original, mask = resize(original, asked), mask and mask.resize(asked, Image.Resampling.NEAREST)
        box = (0, 0, *original.size)
    grids = [grid if other.size == seen.size else fit_area(other.size, math.prod(grid)) for other in others]
    return Sources(list(map(resize, [*others, seen], [*grids, grid])), original, mask, box)


def fit_area(size: Size, area: int) -> Size:
    """The size with this aspect and about this area, with sides rounded to 32."""
    aspect = size[0] / size[1]
    width = math.sqrt(area * aspect)
    columns, rows = (max(1, round(side / SIDE_MULTIPLE)) for side in (width, width / aspect))
    return columns * SIDE_MULTIPLE, rows * SIDE_MULTIPLE


def resize(image: Image.Image, size: Size) -> Image.Image:
    """Bicubic, which is what the checkpoint was trained on."""
    return image.resize(size, Image.Resampling.BICUBIC)


def _requested_size(photo: Size, height: int | None, width: int | None) -> Size:
    for name, side in (("height", height), ("width", width)):
        if side is not None and (side < 1 or side != int(side)):
            raise ValueError(f"`{name}` must be a positive whole number, not {side}.")
    aspect = photo[0] / photo[1]
    size = (int(width or max(1, round((height or 0) * aspect))), int(height or max(1, round((width or 0) / aspect))))
    if math.prod(size) > MAX_RESOLUTION**2:
        raise ValueError(
            f"{size[0]}×{size[1]} is past the limit of {MAX_RESOLUTION}² pixels for `height` and `width`. "
            "Leave them out to get the photo's own size."
        )
    if height and width:
        _check_aspect(size)
    return size


def _check_aspect(size: Size) -> None:
    if max(size) > MAX_ASPECT * min(size):
        raise ValueError(f"{size[0]}×{size[1]} is too narrow: the limit for the sides is {MAX_ASPECT}:1.")
