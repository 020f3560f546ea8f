"""The alpha of an edited cut-out. The model sees and returns it over white, so a new silhouette must be inferred."""

import math

import numpy as np
import torch

from .filters import blur, dilate, erode, ramp

WHITE_TOLERANCE, OPAQUE_DISTANCE = 8, 32  # levels from white: transparent up to the first, opaque from the second on
MAX_HIGHLIGHT_RADIUS = 0.02  # of the longer side; a larger white area over transparency is background
FILL_ITERATIONS = 4  # each follows the background around one more pair of corners


def estimate_alpha_fields(
    photo: torch.Tensor, edit: torch.Tensor, alpha: torch.Tensor, mask: torch.Tensor
) -> torch.Tensor:
    """(3, height, width): the edit's matte, its weight against `alpha`, and a map that is 0 on the edges of `alpha`.

    `photo` and `edit` are composited over white. The weight is 0 wherever both have the same silhouette, so a relit
    object keeps its own edge.
    """
    before, after = (_estimate_matte(each, alpha) for each in (photo, edit))
    weight = blur(dilate(ramp((after - before).abs(), 0.3, 0.6), 2), 0.6)
    is_flat = 1 - ramp(dilate(alpha, 2) - erode(alpha, 2), 0.1, 0.3)
    return torch.cat([after, weight * mask, is_flat])


def apply_cutout_change(tile: torch.Tensor, change: torch.Tensor, alpha_fields: torch.Tensor) -> torch.Tensor:
    """The (4, height, width) RGBA pixels whose composite over white is that of `tile` plus `change`."""
    color, old_alpha = tile[:3], tile[3:] / 255
    darkness = (old_alpha * (255 - color) - change).clamp_(0, 255)
    matte, weight, is_flat = alpha_fields.clamp(0, 1).split(1)
    alpha = torch.lerp(old_alpha, matte, weight)
    # A shadow needs at least this much alpha to be as dark as the model drew it. At an edge, it would be a halo.
    alpha = torch.maximum(alpha, is_flat * (darkness.amax(0, keepdim=True) - WHITE_TOLERANCE) / 255)
    alpha = (255 * alpha).round_()
    new_color = 255 - darkness * (255 / alpha.clamp_min(1)) * (alpha > 0)  # what was removed leaves no hidden color
    is_unchanged = (alpha == tile[3:]) & ((alpha == 0) | (change == 0).all(0, keepdim=True))
    return torch.cat([torch.where(is_unchanged, color, new_color), alpha])


def _estimate_matte(image: torch.Tensor, alpha: torch.Tensor) -> torch.Tensor:
    """White is transparent only where it connects to the photo's transparent area, so a highlight stays opaque."""
    coverage = ramp(255 - image.amin(0, keepdim=True), WHITE_TOLERANCE, OPAQUE_DISTANCE)
    is_light = coverage < 1
    seeds = erode((is_light & (alpha < 0.5)).byte(), math.ceil(MAX_HIGHLIGHT_RADIUS * max(image.shape))).bool()
    is_background = _flood_fill(seeds[0].numpy(), is_light[0].numpy())
    return torch.where(torch.from_numpy(is_background), coverage, 1)


def _flood_fill(seeds: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The pixels of `region` that runs along its rows and columns connect to `seeds`."""
    for _ in range(2 * FILL_ITERATIONS):
        is_run_start = ~region
        is_run_start[:, 0] = True
        runs = is_run_start.cumsum(dtype=np.int32).reshape(region.shape)
        is_seeded = np.zeros(runs[-1, -1] + 1, bool)
        is_seeded[runs[seeds]] = True
        seeds, region = (is_seeded[runs] & region).T, region.T
    return seeds
