"""Transfers an edit from the working size to the full-size photo.

Invariant: scaled down to the working size, the result equals the aligned edit, except for a color cast of at most
`MAX_CAST` levels and the autoencoder's noise.
"""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image

from .alignment import align
from .changes import Changes, extrapolate_changes, find_changes
from .colour import in_profile, to_srgb
from .filters import as_image, as_planes
from .matting import apply_cutout_change, estimate_alpha_fields
from .photos import Photo, open_original, open_photo, with_traits_of
from .regions import feather_mask
from .sizes import Sources, resize

TILE_ROWS, TILE_COLUMNS = 192, 512  # small enough to stay in the CPU's cache
LANCZOS_LOBES = 3
MAX_INVENTED_FRACTION = 0.003  # of the frame: redrawn content that undoing a zoom may have to extrapolate


def transfer_edit(photo: Photo, edited: Photo) -> Image.Image:
    """The edit at the photo's size and in its color profile. A photo with alpha gives a result with alpha.

    Unchanged pixels are the photo's own, relit ones keep its detail, and redrawn ones come from the edit. The model's
    small drift in position and color is undone.

    Args:
        photo: The full-size photo.
        edited: An edit of it as a viewer shows it, usually much smaller.
    """
    original = open_original(photo)
    is_srgb = original.mode == "RGB" and not original.info["icc_profile"]  # saves a full-size copy
    return transfer_to_original(original, original if is_srgb else to_srgb(original), open_photo(edited))


def compose_result(sources: Sources, edited: Image.Image, keep_detail: bool) -> Image.Image:
    """The image that a pipeline call returns for the decoded image `edited`."""
    original, model_input, mask, box = sources.original, sources.images[-1], sources.mask, sources.box
    if mask is None:
        return transfer_to_original(original, model_input, edited) if keep_detail else resize(edited, original.size)
    result = with_traits_of(original, original.copy())
    result.paste(transfer_to_original(original.crop(box), model_input, edited, mask.crop(box), keep_detail), box)
    return result


def transfer_to_original(
    original: Image.Image,
    model_input: Image.Image,
    edited: Image.Image,
    mask: Image.Image | None = None,
    keep_detail: bool = True,
    may_reframe: bool = True,
) -> Image.Image:
    """`model_input` and `edited` are `original` before and after the edit: in sRGB, over white, at any size.

    Nothing changes where `mask`, of the original's size, is black.
    """
    size = min(edited.width, original.width), min(edited.height, original.height)
    photo, edit = as_planes(resize(model_input, size)), as_planes(resize(edited, size))
    changes = Changes(edit, torch.ones_like(photo[:1]), torch.zeros_like(photo))
    if keep_detail:
        aligned, box = align(photo, edit)
        left, top, right, bottom = box
        if covered := find_changes(photo[:, top:bottom, left:right], aligned[:, top:bottom, left:right]):
            changes, invented_fraction = extrapolate_changes(covered, photo, box)
            if invented_fraction > MAX_INVENTED_FRACTION and may_reframe and mask is None:
                # The model zoomed in and redrew up to its border. Keep its framing, with the photo's detail.
                original, model_input = (_zoom_to_box(each, box, size) for each in (original, model_input))
                return transfer_to_original(original, model_input, edited, may_reframe=False)

    weight = changes.mask if mask is None else changes.mask * feather_mask(mask, size)
    edit, gain, alpha_fields = changes.edit, changes.detail_gain, []
    if original.mode == "RGBA":
        alpha = as_planes(original.getchannel("A").resize(size, Image.Resampling.BOX)) / 255
        alpha_fields = [estimate_alpha_fields(photo, edit, alpha, weight)]
    if profile := original.info.get("icc_profile"):  # colors outside sRGB then count as detail of the photo
        photo, edit = (as_planes(in_profile(as_image(each), profile)) for each in (photo, edit))

    # Where the edit takes over, the result is edit + gain × (full-size photo − small photo). As a change of the
    # full-size photo, that is a factor and a summand, both of the working size.
    fields = torch.cat([weight * (gain - 1), weight * (edit - gain * photo), *alpha_fields])
    return with_traits_of(original, _apply_fields(fields, original, mask))


def _zoom_to_box(image: Image.Image, box: tuple[int, ...], working_size: tuple[int, int]) -> Image.Image:
    """Scale the part of `image` that `box` marks at `working_size` to the image's size."""
    left, top, right, bottom = (edge * image.size[i % 2] / working_size[i % 2] for i, edge in enumerate(box))
    return image.resize(image.size, Image.Resampling.BICUBIC, (left, top, right, bottom))


def _apply_fields(fields: torch.Tensor, original: Image.Image, mask: Image.Image | None) -> Image.Image:
    """Upsample and apply `fields` tile by tile, so that no float copy of the photo is made."""
    result = original.copy()
    columns = list(_iterate_upsamplers(fields.shape[2], original.width, TILE_COLUMNS))
    for top, bottom, input_rows, row_matrix in _iterate_upsamplers(fields.shape[1], original.height, TILE_ROWS):
        for left, right, input_columns, column_matrix in columns:
            if not (part := fields[:, input_rows, input_columns])[:6].any():
                continue
            box = left, top, right, bottom
            upsampled, tile = row_matrix @ (part @ column_matrix.T), as_planes(original.crop(box))
            if mask is not None:
                upsampled *= as_planes(mask.crop(box)) > 0
            factor, summand = upsampled[:3], upsampled[3:6]
            if original.mode == "RGBA":
                change = summand.addcmul_(factor, 255 + tile[3:] / 255 * (tile[:3] - 255))
                tile = apply_cutout_change(tile, change, upsampled[6:])
            else:
                tile += summand.addcmul_(factor, tile)
            result.paste(as_image(tile), box)
    return result


def _iterate_upsamplers(
    input_length: int, output_length: int, tile_length: int
) -> Iterator[tuple[int, int, slice, torch.Tensor]]:
    """For each tile of an output axis: its start and end, the input pixels that it reads, and the Lanczos matrix."""
    for start in range(0, output_length, tile_length):
        end = min(start + tile_length, output_length)
        positions = (np.arange(start, end) + 0.5) * input_length / output_length - 0.5
        first = max(int(positions[0]) - LANCZOS_LOBES, 0)
        last = min(int(positions[-1]) + LANCZOS_LOBES + 1, input_length)
        distances = positions[:, None] - np.arange(first, last)
        weights = np.sinc(distances) * np.sinc(distances / LANCZOS_LOBES) * (np.abs(distances) < LANCZOS_LOBES)
        yield start, end, slice(first, last), torch.from_numpy(weights / weights.sum(1, keepdims=True)).float()
