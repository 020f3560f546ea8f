"""Classifies each pixel of an edit, at the working size, as unchanged, relit or redrawn.

Images are (3, height, width) tensors. Differences are in levels of 255, and radii in pixels of the working size.
"""

from dataclasses import dataclass

import torch
from torch.nn import functional

from .color_cast import estimate_color_cast
from .filters import Box, blur, dilate, grey, ramp

NOISE_LEVEL, CHANGE_LEVEL = 2.5, 4.0  # a difference is noise up to the first, and the edit from the second on
CHANGE_MARGIN = 2
MAX_GAIN = 4
BLACK_OFFSET = 8  # keeps the ratio of two dark levels finite
FINE_CONTRAST_RATIO = 0.9  # in real edits, finer detail keeps this fraction of the gain that coarser detail shows


@dataclass
class Changes:
    edit: torch.Tensor  # (3, height, width), without the color cast
    mask: torch.Tensor  # (1, height, width): 0 where the photo stays, and 1 where the edit replaces it
    detail_gain: torch.Tensor  # (3, height, width): the factor for the photo's finer detail, 0 on redrawn pixels


def find_changes(photo: torch.Tensor, edit: torch.Tensor) -> Changes | None:
    """Compare two aligned images of one size. Returns `None` if they share neither structure nor pixels."""
    cast = estimate_color_cast(photo, edit)
    if cast:
        # The cast's variation was fitted on unchanged pixels, so redrawn ones lose only its offset.
        is_similar = 1 - ramp(_max_abs(blur(edit - photo, 1.5) - cast.offset), 10, 25)
        edit = edit - torch.lerp(cast.offset, cast.field, is_similar)
    difference, light = blur(edit - photo, 1.5), _estimate_light(photo, edit, 3)
    photo_detail, edit_detail = _high_pass(grey(photo)), _high_pass(grey(edit))
    relit_detail, contrast = grey(light) * photo_detail, _local_rms(photo_detail)

    thin_changes = _detect_thin_changes(relit_detail, edit_detail, grey(edit - photo))
    replaced = torch.maximum(thin_changes, _detect_blur(relit_detail, edit_detail))
    if cast:
        changed = _detect_differences(difference, edit_detail - photo_detail, contrast)
        mask = blur(dilate(torch.maximum(changed, replaced), CHANGE_MARGIN), 1)
    else:  # the whole frame is edited, so even its faintest part belongs to the edit
        mask = torch.ones_like(contrast)

    # A surface without texture counts as the same surface, the more so the less its color has changed.
    change = blur(_max_abs(difference), 2)
    prior = 6 * (1 - ramp(change, 8, 25)) + 0.4 * (1 - ramp(change, 20, 60)) + 0.02
    correlation, is_textured = _correlate_locally(relit_detail, edit_detail, prior), contrast > 2
    agreement = ((correlation > 0.7) & is_textured).sum() / is_textured.sum().clamp_min(100)
    if agreement < 0.08 and (mask < 0.5).float().mean() < 0.15:
        return None

    # The correlation spans several pixels, so along the edge of a new object each pixel is tested alone: on one side
    # it does not fit the change of light, and on the other it equals the photo.
    confidence = ramp(correlation, 0.35, 0.65)
    misfit = blur(_max_abs(edit - _apply_light(photo, light)), 1) / (14 + 3 * _local_rms(relit_detail))
    confidence *= 1 - dilate(1 - confidence, 4) * dilate(ramp(misfit, 0.5, 1), 1)
    is_equal = 1 - ramp(dilate(_max_abs(edit - photo), 1) / (1 + 0.1 * contrast), 4, 8)
    gain = blur(FINE_CONTRAST_RATIO * confidence * _estimate_contrast_ratio(photo, edit, light, prior, 1 - mask), 0.8)
    gain = blur(gain + is_equal * (1 - gain), 0.6)
    return Changes(edit, mask, gain * (1 - blur(dilate(replaced, 1), 0.6)))


def extrapolate_changes(changes: Changes, photo: torch.Tensor, box: Box) -> tuple[Changes, float]:
    """Extend `changes`, which cover `box`, to all of `photo`, by mirroring them at the box's edges.

    A change of light is applied to the photo's own margin. Redrawn content can only be mirrored, so the fraction of the
    frame that it fills is returned too.
    """
    left, top, right, bottom = box
    margins = left, photo.shape[2] - right, top, photo.shape[1] - bottom
    if not any(margins):
        return changes, 0
    covered = photo[:, top:bottom, left:right]
    light = _estimate_light(covered, changes.edit, max(3, *margins) / 2)
    is_redrawn = blur(dilate(ramp(blur(_max_abs(changes.edit - _apply_light(covered, light)), 1), 12, 24), 2), 1)
    edit, mask, gain, light, is_redrawn = (
        functional.pad(each, margins, mode="reflect")
        for each in (changes.edit, changes.mask, changes.detail_gain, light, is_redrawn)
    )
    is_margin = functional.pad(torch.zeros_like(covered[:1]), margins, value=1)
    is_relit, is_invented = is_margin * (1 - is_redrawn), is_margin * is_redrawn
    edit = torch.lerp(edit, _apply_light(photo, light), is_relit)
    gain = torch.lerp(gain, light * (1 - is_redrawn), is_margin)
    return Changes(edit, mask, gain), float((is_invented * mask).mean())


def _estimate_light(photo: torch.Tensor, edit: torch.Tensor, sigma: float) -> torch.Tensor:
    """The smooth factor from `photo` to `edit` in each channel."""
    return ((blur(edit, sigma) + BLACK_OFFSET) / (blur(photo, sigma) + BLACK_OFFSET)).clamp(0, MAX_GAIN)


def _apply_light(photo: torch.Tensor, light: torch.Tensor) -> torch.Tensor:
    return light * (photo + BLACK_OFFSET) - BLACK_OFFSET


def _detect_thin_changes(expected: torch.Tensor, actual: torch.Tensor, difference: torch.Tensor) -> torch.Tensor:
    """1 where the edit's detail band, `actual`, errs far more than it does nearby, as along a removed wire."""
    expected, actual = blur(expected, 0.65), blur(actual, 0.5)  # decoding and alignment have softened the edit already
    # Beside a new edge the bands differ although the pixels do not, so the pixels' `difference` bounds the error.
    error = torch.minimum((expected - actual).abs(), difference.abs())
    error_energy, energy = blur(torch.cat([error, actual]).square_(), 0.8).split(1)
    # The autoencoder's noise is the error's geometric mean, which a thin object does not raise.
    noise = blur((error_energy + 0.08).log(), 12).exp()
    return ramp(error_energy / (10 * noise + 0.25 * energy + 0.8), 1, 1.5)


def _detect_blur(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """1 where the edit has lost most of the photo's detail band. Faint grain, which it loses everywhere, is exempt."""
    energy, *kept = blur(torch.cat([expected * expected, expected * actual, actual * actual]), 3).split(1)
    return ramp((energy - torch.maximum(*kept)) / (energy + 16), 0.5, 0.65)


def _detect_differences(
    difference: torch.Tensor, detail_difference: torch.Tensor, contrast: torch.Tensor
) -> torch.Tensor:
    # An autoencoder errs at edges, so narrow differences are tolerated there. Its errors cancel over a shadow's width.
    narrow = _max_abs(difference) / (1 + 0.3 * contrast)
    broad = _max_abs(blur(difference, 4))
    redrawn = _local_rms(detail_difference) / (9 + 0.6 * contrast)
    return torch.maximum(ramp(torch.maximum(narrow, broad), NOISE_LEVEL, CHANGE_LEVEL), ramp(redrawn, 0.7, 1))


def _correlate_locally(first: torch.Tensor, second: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
    """The local correlation of two detail bands, without the finest scale, which an autoencoder invents."""
    first, second = blur(first, 0.8), blur(second, 0.8)
    covariance, *variances = (blur(torch.cat([first * second, first * first, second * second]), 3) + prior).split(1)
    return covariance / ((variances[0] + 0.05) * (variances[1] + 0.05)).sqrt()


def _estimate_contrast_ratio(
    photo: torch.Tensor, edit: torch.Tensor, light: torch.Tensor, prior: torch.Tensor, unchanged: torch.Tensor
) -> torch.Tensor:
    """The regression slope of the edit's finest detail on the photo's. Without such detail it tends to `light`."""
    photo_detail, edit_detail = (each - blur(each, 0.7) for each in (photo, edit))
    covariance, variance = photo_detail * edit_detail, photo_detail * photo_detail
    # The model also softens what it leaves unchanged, which is no change of contrast.
    sharpness = (((unchanged * covariance).mean() + 0.01) / ((unchanged * variance).mean() + 0.01)).clamp(0.5, 1)
    covariance, variance = blur(torch.cat([covariance / sharpness, variance]), 5).split(3)
    return ((covariance + (prior + 0.3) * light) / (variance + prior + 0.3)).clamp(0, MAX_GAIN)


def _high_pass(planes: torch.Tensor) -> torch.Tensor:
    return planes - blur(planes, 1.6)


def _local_rms(detail: torch.Tensor) -> torch.Tensor:
    return blur(detail.square(), 1.5).sqrt()


def _max_abs(difference: torch.Tensor) -> torch.Tensor:
    return difference.abs().amax(0, keepdim=True)
