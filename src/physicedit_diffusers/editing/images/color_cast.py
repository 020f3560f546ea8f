"""Separates the model's color cast from an edit that changes the whole frame.

Images are (3, height, width) tensors, and differences are in levels of 255.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.nn import functional

MAX_CAST = 8.0  # a larger frame-wide change is the edit
MIN_INLIER_FRACTION = 0.1  # of the frame, that a cast must explain
INLIER_SIGMA = 2.0
CONTRAST_RANGE, SATURATION_RANGE = 96, 64  # a typical photo's distance from its mean brightness, and from gray
FIT_RESOLUTION = 64  # of the shorter side
ITERATION_COUNT = 15
RIDGE = 3e-3  # shrinks the contrast and saturation terms where the photo has too little range to determine them


@dataclass
class ColorCast:
    offset: torch.Tensor  # (3, 1, 1)
    field: torch.Tensor  # (3, height, width): the offset and its variation with color and position


def estimate_color_cast(photo: torch.Tensor, edit: torch.Tensor) -> ColorCast | None:
    """The cast of `edit`, within ±`MAX_CAST`, or `None` if the edit changes the whole frame.

    `edit - photo` is fitted robustly with an offset for each channel and the terms of `_iterate_basis`. The fit starts
    from the mode nearest to zero, so a local edit stays an outlier even if it covers most of the frame.
    """
    factor = max(1, min(photo.shape[1:]) // FIT_RESOLUTION)
    colors, difference = (functional.avg_pool2d(each, factor, ceil_mode=True) for each in (photo, edit - photo))
    basis = torch.stack(list(_iterate_basis(colors)))

    residual = difference
    for iteration in range(2 * ITERATION_COUNT):
        log_weights = residual.square().mean(0) / (-2 * INLIER_SIGMA**2)
        weights = log_weights.flatten().softmax(0).view_as(log_weights)
        offset, basis_mean = ((weights * each).sum((-2, -1), keepdim=True) for each in (difference, basis))
        residual = difference - offset
        if iteration >= ITERATION_COUNT:  # the offset has converged to a mode
            centered = basis - basis_mean
            weighted = (weights * centered).flatten(1) / 3
            normal_matrix = weighted @ centered.flatten(1).T + RIDGE * torch.eye(len(basis))
            coefficients = torch.linalg.solve(normal_matrix, weighted @ residual.flatten())
            residual = residual - torch.tensordot(coefficients, centered, dims=1)

    magnitude = _measure_magnitude(offset, coefficients, basis_mean)
    if magnitude > MAX_CAST or (log_weights > -1).float().mean() < MIN_INLIER_FRACTION:
        return None
    field = (offset - torch.tensordot(coefficients, basis_mean, dims=1)).expand_as(photo).clone()
    for coefficient, term in zip(coefficients.tolist(), _iterate_basis(photo), strict=True):
        field.add_(term, alpha=coefficient)
    return ColorCast(offset, field.clamp_(-MAX_CAST, MAX_CAST))


def _iterate_basis(colors: torch.Tensor) -> Iterator[torch.Tensor]:
    """Five terms shaped like `colors`: contrast, saturation, two gradients of light, and a vignette.

    Each is scaled so that its coefficient is about the change, in levels, that it causes in a typical photo.
    """
    height, width = colors.shape[1:]
    x, y = (torch.arange(width) + 0.5) / width - 0.5, (torch.arange(height)[:, None] + 0.5) / height - 0.5
    yield colors / CONTRAST_RANGE
    yield (colors - colors.mean(0)).div_(SATURATION_RANGE)
    for pattern in (x, y, x**2 + y**2):
        yield colors * (pattern / 128)


def _measure_magnitude(offset: torch.Tensor, coefficients: torch.Tensor, basis_mean: torch.Tensor) -> float:
    """The norm of all terms, in levels, so that a change of colors that are rare in the photo counts in full."""
    shift, tint = float(offset.mean()), float(offset.max() - offset.min())
    slope, at_black = float(coefficients[0]) / CONTRAST_RANGE, shift - float(coefficients[0] * basis_mean[0].mean())
    # A model's loss of contrast leaves mid-gray as it is. A change of exposure leaves black, and is largest at white.
    reference_level = 255 if abs(at_black) < abs(shift) / 3 else 128
    return math.hypot(max(abs(shift), abs(at_black + slope * reference_level)), tint, *coefficients.tolist())
