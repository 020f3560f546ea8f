"""Undoing the shift and zoom by which a model's picture has drifted from its photo."""

import math

import torch
from torch.nn import functional

from .filters import Box, blur, grey

COARSEST_SIDE, FINEST_SIDE = 48, 400  # of the pictures that are compared, as the root of their area
ITERATIONS = 8
NEGLIGIBLE_PIXELS = 0.3
# As shares of the frame. A small move is always drift. A larger one may be the edit, as when the only object in the
# frame moves, so it counts as drift only if it holds all over the frame.
SMALL_DRIFT, LARGEST_DRIFT = 0.012, 0.15
CELLS = 6  # along each side
LEAST_CELLS_SPANNED = 4


def align(photo: torch.Tensor, edit: torch.Tensor) -> tuple[torch.Tensor, Box]:
    """The edit in the photo's frame, and the part of that frame that it covers. Both are (3, height, width)."""
    height, width = photo.shape[1:]
    pairs = _pyramid(torch.cat([grey(photo), grey(edit)]))
    motion = identity = torch.eye(2, 3)
    for pair in pairs:
        motion = _refine(pair, motion)

    corners = torch.tensor([[-1.0, -1, 1], [1, -1, 1], [-1, 1, 1], [1, 1, 1]]).T
    moves = ((motion - identity) @ corners).abs().amax(dim=1) / 2  # across and down, as shares of the frame
    is_negligible = (moves * torch.tensor([width, height])).max() < NEGLIGIBLE_PIXELS
    if is_negligible or not _is_drift(pairs[-1], motion, float(moves.max())):
        return edit, (0, 0, width, height)

    covered = torch.linalg.inv(torch.cat([motion, torch.tensor([[0.0, 0, 1]])]))[:2] @ corners
    x, y = ((covered + 1) / 2 * torch.tensor([[width], [height]])).round().int().tolist()
    box = max(x[0], x[2], 0), max(y[0], y[1], 0), min(x[1], x[3], width), min(y[2], y[3], height)
    return _warp(edit, motion, "bicubic"), box


def _pyramid(pair: torch.Tensor) -> list[torch.Tensor]:
    """From coarse to fine, without local brightness and contrast, so that a change of light does not count."""
    side = min(math.sqrt(pair[0].numel()), FINEST_SIDE)
    levels: list[torch.Tensor] = []
    while not levels or side >= COARSEST_SIDE:
        size = [max(2, round(length * side / math.sqrt(pair[0].numel()))) for length in pair.shape[1:]]
        pair = functional.interpolate(pair[None], size, mode="bilinear", antialias=True)[0]
        detail = blur(pair, 0.8) - blur(pair, 4)
        levels.append(detail / (blur(detail.square(), 4) + 2).sqrt())
        side /= 2
    return levels[::-1]


def _refine(pair: torch.Tensor, motion: torch.Tensor) -> torch.Tensor:
    """Lucas and Kanade's steps, in which what the edit has redrawn gets little say."""
    photo, edit = pair.split(1)
    height, width = photo.shape[1:]
    down, across = torch.gradient(photo[0])
    places = functional.pad(_grid(torch.eye(2, 3), photo)[0].flatten(0, 1), (0, 1), value=1)
    slopes = torch.cat([across.reshape(-1, 1) * width / 2 * places, down.reshape(-1, 1) * height / 2 * places], dim=1)
    for _ in range(ITERATIONS):
        error = photo - _warp(edit, motion)
        weighted = slopes * (1 + blur(error.square(), 2.5) / 0.2).pow(-2).reshape(-1, 1)
        normal = weighted.T @ slopes
        damping = (1e-3 * normal.diagonal().mean() + 1) * torch.eye(6)
        step = torch.linalg.solve(normal + damping, weighted.T @ error.flatten()).view(2, 3)
        motion = motion + step
        if step.abs().max() * max(height, width) < 0.02:
            break
    return motion


def _is_drift(pair: torch.Tensor, motion: torch.Tensor, share_moved: float) -> bool:
    if not share_moved < LARGEST_DRIFT:
        return False
    photo, edit = pair.split(1)
    still, moved = (_likeness_by_cell(photo, each) for each in (edit, _warp(edit, motion)))
    if moved.clamp_min(0).pow(4).sum() <= still.clamp_min(0).pow(4).sum():
        return False
    rows, columns = (moved > 0.5).nonzero().T
    if share_moved < SMALL_DRIFT or not len(rows):
        return bool(len(rows))
    stays_put = (still > 0.7) & (still > moved + 0.2)  # such as the background behind a large thing that moves
    is_wide = all(cells.max() - cells.min() + 1 >= LEAST_CELLS_SPANNED for cells in (rows, columns))
    return is_wide and int(stays_put.sum()) < 2


def _likeness_by_cell(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    both, of_first, of_second = functional.adaptive_avg_pool2d(torch.cat([first * second, first**2, second**2]), CELLS)
    return both / ((of_first + 0.02) * (of_second + 0.02)).sqrt()


def _warp(planes: torch.Tensor, motion: torch.Tensor, mode: str = "bilinear") -> torch.Tensor:
    return functional.grid_sample(planes[None], _grid(motion, planes), mode, "border", align_corners=False)[0]


def _grid(motion: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return functional.affine_grid(motion[None], [1, *like.shape], align_corners=False)
