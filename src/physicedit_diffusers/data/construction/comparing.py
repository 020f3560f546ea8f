"""Telling what changed in a scene from what a camera adds: noise, trembling and automatic exposure.

Frames are small (height, width, RGB) arrays of float32 levels up to 255.
"""

import cv2
import numpy as np

VISIBLE = 14  # levels
EXPOSURE = 1.3
"""Up to this factor, a change of the whole frame's brightness is taken for the camera's doing."""
TREMBLE = 0.12
"""The share of an edge's contrast by which its pixels change when the camera's stand trembles."""
SPECK = np.ones((2, 2), np.uint8)
"""Compression leaves specks smaller than this."""


def changed(before: np.ndarray, after: np.ndarray, unrest: np.ndarray | float = 0) -> np.ndarray:
    """Where two frames visibly differ, beyond the levels by which each pixel wavers anyway."""
    gain = exposure_gain(before, after)
    # No gain brings back what one of them has clipped, and cameras give highlights less of it.
    before, after = np.minimum(before, 255 * gain), scaled(after, gain).clip(None, 255)
    doubt = unrest + np.minimum(trembling(before), trembling(after)) + scaled(before, np.abs(gain - 1) / 4)
    is_changed = (cv2.absdiff(before, after) - doubt > VISIBLE).any(-1)
    return cv2.morphologyEx(is_changed.astype(np.uint8), cv2.MORPH_OPEN, SPECK) > 0


def exposure_gain(reference: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """For each colour, the factor that most pixels of `frame` need to match `reference`."""
    ratios = np.sort(((reference[::4, ::4] + 1) / (frame[::4, ::4] + 1)).reshape(-1, 3), axis=0)
    return ratios[len(ratios) // 2].clip(1 / EXPOSURE, EXPOSURE)


def exposed_like(reference: np.ndarray, frame: np.ndarray) -> np.ndarray:
    return scaled(frame, exposure_gain(reference, frame))


def is_relit(before: np.ndarray, after: np.ndarray) -> bool:
    return bool(np.abs(np.log(exposure_gain(before, after))).max() > 0.99 * np.log(EXPOSURE))


def is_wide(region: np.ndarray) -> bool:
    """Whether it reaches across most of the frame, as what a moving camera changes does."""
    _, _, width, height = cv2.boundingRect(region.astype(np.uint8))
    return bool(np.hypot(width, height) > 0.63 * np.hypot(*region.shape))


def trembling(frame: np.ndarray) -> np.ndarray:
    return TREMBLE * cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def scaled(frame: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return cv2.transform(frame, np.diag(gain))  # NumPy broadcasts slowly over a last axis of three.
