"""Camera motion from the way a clip's background moves.

Between two frames, we track one point in each textured cell of a grid and group the points that move as one rigid
picture. The background is the group that spreads widest: a subject may hold most of a frame's texture, but the scene
lies around it. Chaining the background's steps gives the camera's path.

Points are complex numbers, so that a pan, a roll and a zoom together are `a * point + b`.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
from PIL import Image

LOST = 1.0
"""The measure of a clip whose background cannot be followed, as after a cut or a whip pan."""

# Lengths are pixels of a frame scaled to this diagonal.
DIAGONAL = 360
CELL = 16
WINDOW = 15
# Smaller eigenvalues of the gradients. Noise can reach the first, but not the second.
FAINT_TEXTURE, CLEAR_TEXTURE = 0.00035, 0.0013
# Correlations of a point's windows in two frames. Between them, it may be the same point in poorer light.
SAME, DIFFERENT = 0.9, 0.8
EDGE_CHANGE = 3  # levels
MIN_POINTS = 10
MIN_SPAN = 0.72 * DIAGONAL


def measure_motion(frames: Sequence[Image.Image]) -> float:
    """How far the frame's corners get from where they began, as a share of the diagonal."""
    width, height = (max(round(side * DIAGONAL / np.hypot(*frames[0].size)), 2 * CELL) for side in frames[0].size)
    start = np.array([0, width, height * 1j, width + height * 1j])
    views = [_View(frame, (width, height)) for frame in frames]
    # Frames are compared with one anchor for as long as possible: errors do not add up, and a slow subject stands out.
    anchor, corners_at_anchor, corners, farthest = views[0], start, start, 0.0
    for previous, view in pairwise(views):
        step, is_lost = _background_step(anchor, view)
        if step is None and anchor is not previous:
            anchor, corners_at_anchor = previous, corners
            step, is_lost = _background_step(anchor, view)
        if is_lost:
            return LOST
        if step is None:
            step = _plain_shift(anchor, view)
        if step is not None:
            corners = np.polyval(step, corners_at_anchor)
            farthest = max(farthest, np.abs(corners - start).mean())
    return min(float(farthest) / DIAGONAL, LOST)


class _View:
    """A frame's detail divided by its local contrast, which a change of light leaves as it is."""

    def __init__(self, frame: Image.Image, size: tuple[int, int]) -> None:
        grey = cv2.resize(np.asarray(frame.convert("L"), np.float32), size, interpolation=cv2.INTER_AREA)
        self.detail = detail = cv2.GaussianBlur(grey, (0, 0), 1.6) - cv2.blur(grey, (21, 21))
        contrast = np.sqrt(cv2.blur(detail * detail, (21, 21)).clip(0)) + 2  # The floor keeps noise faint.
        self.picture = (128 + 50 * detail / contrast).clip(0, 255).astype(np.uint8)
        self.texture = cv2.cornerMinEigenVal(self.picture, 11)

    def patches(self, points: np.ndarray) -> np.ndarray:
        """The window around each point as a unit vector of mean zero."""
        offsets = np.indices((WINDOW, WINDOW), np.float32).reshape(2, -1).T - WINDOW // 2
        x, y = np.moveaxis(_xy(points)[:, None] + offsets, -1, 0)
        patches = cv2.remap(self.picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT).astype(np.float32)
        patches -= patches.mean(1, keepdims=True)
        return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6)


def _background_step(before: _View, after: _View) -> tuple[np.ndarray | None, bool]:
    """The background's `[a, b]` if it was found, and whether it is plainly gone rather than too faint to follow."""
    points, texture = _best_points(np.minimum(before.texture, after.texture))
    if not _spans_frame(points):  # Darkness or a blank wall shows no motion.
        return None, False
    # A pyramid reaches far, but lets a subject drag along the points beside it. Each point takes its better match.
    near, far = (_track(before, after, points, levels) for levels in (0, 3))
    moved, likeness = np.where(near[1] > far[1], near[0], far[0]), np.maximum(near[1], far[1])
    found = likeness > SAME
    group = np.flatnonzero(found)[_widest_group(points[found], moved[found])]
    if _spans_frame(points[group]):
        # A slow subject can join the group, so the points at its rim count most.
        return np.polyfit(points[group], moved[group], 1, w=np.abs(points[group] - points[group].mean())), False
    clear = texture > CLEAR_TEXTURE
    gone = points[clear & (likeness < DIFFERENT)]
    return None, _spans_frame(gone) and _area(points[group]) < 0.7 * _area(points[clear])


def _plain_shift(before: _View, after: _View) -> np.ndarray | None:
    """For a scene with edges but few corners: the pan, if there is one, that explains changes all over the frame."""
    height, width = before.detail.shape
    (x, y), _ = cv2.phaseCorrelate(before.detail, after.detail)
    margin = int(np.hypot(x, y)) + 2
    if not margin < min(height, width) / 4:
        return None
    moved = cv2.warpAffine(before.detail, np.array([[1, 0, x], [0, 1, y]]), (width, height))
    as_is, as_moved = (np.abs(after.detail - each)[margin:-margin, margin:-margin] for each in (before.detail, moved))
    rows, columns = np.nonzero((as_is > EDGE_CHANGE) & (as_moved < as_is / 2))
    is_explained = np.square(as_moved).sum() < 0.3 * np.square(as_is).sum()
    if not (is_explained and _spans_frame(columns + rows * 1j)):
        return None
    # A scene's edges run right across the frame, unlike those of a large subject before a wall.
    is_scene = max(np.ptp(rows) / as_is.shape[0], np.ptp(columns) / as_is.shape[1]) > 0.97
    return np.array([1, x + y * 1j]) if is_scene else None


def _best_points(texture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most textured point of each cell that has one, and its texture."""
    rows, columns = (side // CELL - 1 for side in texture.shape)
    top, left = (texture.shape[0] - rows * CELL) // 2, (texture.shape[1] - columns * CELL) // 2
    cells = texture[top:, left:][: rows * CELL, : columns * CELL]
    cells = cells.reshape(rows, CELL, columns, CELL).swapaxes(1, 2).reshape(rows, columns, -1)
    y, x = np.indices((rows, columns)) * CELL + np.divmod(cells.argmax(-1), CELL)
    best = cells.max(-1)
    return (left + x + (top + y) * 1j)[best > FAINT_TEXTURE], best[best > FAINT_TEXTURE]


def _track(before: _View, after: _View, points: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each point went, and how alike it looks there."""
    there, converged, _ = cv2.calcOpticalFlowPyrLK(
        before.picture,
        after.picture,
        _xy(points),
        _xy(points),
        winSize=(WINDOW, WINDOW),
        maxLevel=levels,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
    )
    moved = there.view(np.complex64).ravel()
    correlation = (before.patches(points) * after.patches(moved)).sum(1)
    return moved, converged.ravel() * correlation


def _widest_group(points: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """RANSAC that scores a motion by the area its points enclose. Returns their mask."""
    if len(points) < MIN_POINTS:
        return np.zeros(len(points), bool)
    pairs = np.random.default_rng(0).integers(len(points), size=(100, 2))
    first, second = pairs[pairs[:, 0] != pairs[:, 1]].T
    a = (moved[first] - moved[second]) / (points[first] - points[second])
    b = moved[first] - a * points[first]
    expected = np.vstack([points, a[:, None] * points + b[:, None]])  # A still camera is always a candidate.
    # The tolerance grows with the step, since parallax and perspective do.
    groups = np.abs(expected - moved) < 0.3 + 0.15 * np.abs(moved - points)
    # A lone point fits by chance, and must not widen its group.
    is_near = np.abs(points[:, None] - points) < 2 * CELL
    groups &= groups.astype(np.float32) @ is_near.astype(np.float32) >= 3
    return max(groups, key=lambda group: _area(points[group]))


def _spans_frame(points: np.ndarray) -> bool:
    return len(points) >= MIN_POINTS and 2 * cv2.minEnclosingCircle(_xy(points))[1] > MIN_SPAN


def _area(points: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(_xy(points))) if len(points) >= 3 else 0.0


def _xy(points: np.ndarray) -> np.ndarray:
    return points.astype(np.complex64).view(np.float32).reshape(-1, 2)
