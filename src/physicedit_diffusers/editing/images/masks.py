"""Reads a mask, whichever tool saved it, as a grayscale image in which white may change."""

import logging
import math

import numpy as np
from PIL import Image, ImageChops

from .photos import STORED_ORIENTATION, TURNS, Photo, open_original

BLACK_LEVEL = 8  # levels up to this are JPEG noise
BRUSH_CHROMA = 64  # a color whose channels differ by this much selects at full strength
MAX_ASPECT_ERROR = 0.05  # as between a photo and its working size
MIN_SCALED_SIDE = 512  # a smaller mask is more likely a crop, unless it is the photo reduced by an integer factor
SAMPLE_SIZE = (128, 128)  # at which a mask is compared with its photo
MASK_ADVICE = "Save a mask that is white where the photo may change and black elsewhere."


def open_mask(mask: Photo, photo: Image.Image) -> Image.Image:
    """The mask in mode `L`, at the size of `photo`, which comes from `open_original`."""
    image = _orient_mask(open_original(mask), photo)
    _check_mask_size(image.size, photo.size)
    _check_mask_content(image, photo)
    levels = _compute_mask_levels(image).resize(photo.size, Image.Resampling.NEAREST)
    if levels.getbbox() is None:
        if image.mode == "RGBA" and image.getchannel("A").getextrema() not in ((0, 0), (255, 255)):
            raise ValueError(
                f"The mask is all black, and its alpha channel could select either the opaque or the transparent "
                f"pixels. {MASK_ADVICE}"
            )
        raise ValueError(f"The mask is all black, so nothing could change. {MASK_ADVICE}")
    return levels


def _compute_mask_levels(image: Image.Image) -> Image.Image:
    """Gray selects in proportion, and any brush color in full. The most opaque pixel counts as fully opaque."""
    red, green, blue = image.split()[:3]
    brightest = ImageChops.lighter(ImageChops.lighter(red, green), blue)
    chroma = ImageChops.subtract(brightest, ImageChops.darker(ImageChops.darker(red, green), blue))
    levels = ImageChops.lighter(brightest, chroma.point(_scale_chroma))
    if levels.getextrema()[1] == 1:  # a label image
        levels = levels.point(lambda level: 255 * level)
    if image.mode == "RGBA":
        alpha = image.getchannel("A")
        peak = max(int(np.asarray(alpha).max()), 1)
        levels = ImageChops.multiply(levels, alpha.point(lambda level: 255 * level // peak))
    return levels.point(lambda level: level * (level > BLACK_LEVEL))


def _scale_chroma(chroma: int) -> int:
    return 255 * chroma // BRUSH_CHROMA if chroma > BLACK_LEVEL else 0


def _orient_mask(mask: Image.Image, photo: Image.Image) -> Image.Image:
    """A mask is for the photo as displayed, unless only the photo's stored orientation has the mask's aspect ratio."""
    orientation = photo.info.get(STORED_ORIENTATION)
    if orientation not in TURNS or STORED_ORIENTATION in mask.info:
        return mask
    fits_displayed = _has_aspect_of(mask.size, photo.size)
    fits_stored = _has_aspect_of(mask.size[::-1] if orientation > 4 else mask.size, photo.size)
    if fits_stored and fits_displayed:
        message = "The photo has EXIF orientation %d. The mask is applied to the photo as displayed."
        logging.getLogger(__name__).warning(message, orientation)
    return mask.transpose(TURNS[orientation]) if fits_stored and not fits_displayed else mask


def _has_aspect_of(size: tuple[int, int], photo_size: tuple[int, int]) -> bool:
    return abs(math.log(size[0] * photo_size[1] / (size[1] * photo_size[0]))) <= MAX_ASPECT_ERROR


def _check_mask_size(size: tuple[int, int], photo_size: tuple[int, int]) -> None:
    sizes = f"The mask is {size[0]}×{size[1]}, and must have the shape of the {photo_size[0]}×{photo_size[1]} photo"
    if not _has_aspect_of(size, photo_size):
        raise ValueError(f"{sizes}.")
    factor = max(round(max(photo_size) / max(size)), 1)
    is_reduced = all(abs(side - photo_side / factor) < 1 for side, photo_side in zip(size, photo_size, strict=True))
    if max(size) < min(MIN_SCALED_SIDE, max(photo_size)) and not is_reduced:
        raise ValueError(f"{sizes}, but at that size it may be a crop. Save it at the photo's size.")


def _check_mask_content(mask: Image.Image, photo: Image.Image) -> None:
    """Refuse the forms that different tools mean in opposite ways."""
    samples, photo_samples = (
        np.asarray(each.resize(SAMPLE_SIZE, Image.Resampling.NEAREST).convert("RGBA"), int) for each in (mask, photo)
    )
    is_opaque = samples[..., 3] > 127
    colors, photo_colors = samples[is_opaque][:, :3], photo_samples[is_opaque][:, :3]
    is_black, is_white = colors.max(1) <= BLACK_LEVEL, colors.min(1) >= 255 - BLACK_LEVEL
    is_copied = (np.abs(colors - photo_colors).max(1) <= BLACK_LEVEL) & ~is_black & ~is_white
    if is_copied.sum() > len(colors) / 3:
        cause = "" if is_opaque.all() else ", and its alpha channel could select the opaque or the transparent pixels"
        raise ValueError(f"The mask is a copy of the photo{cause}. {MASK_ADVICE}")
    has_brush_color = (np.ptp(colors, axis=1) >= BRUSH_CHROMA).any()
    if is_opaque.all() and has_brush_color and not is_black.any():
        raise ValueError(f"The mask has colors but no black or transparent area, so all could change. {MASK_ADVICE}")
