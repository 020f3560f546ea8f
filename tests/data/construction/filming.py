"""Clips with known camera motion, made by filming a photo with a virtual camera."""

import cv2
import numpy as np

SCENES = ["quiet", "subject", "deforming", "light_off", "shadow", "plain_wall"]
MOVES = ["pan", "roll", "zoom", "dolly", "shake", "there_and_back"]


def film(photo, subject, scene, move, amount, rng, size=(832, 480), length=49):
    """Yield RGB frames of `photo`, with a cut-out of `subject` in the scenes that have one.

    `move` is one of `MOVES` or `None`. `amount` is how far the corners travel, as a share of the diagonal.
    """
    width, height = size
    grid = np.stack(np.meshgrid(np.arange(width) - width / 2, np.arange(height) - height / 2), -1).astype(np.float32)
    photo = _cover(photo, size, 1.15)
    if scene == "plain_wall":
        photo = np.full_like(photo, photo.mean((0, 1)) / 2 + 80)
    view = _camera(move, amount * np.hypot(*size), grid, rng)
    add_subject = _subject(_cover(subject, size, 1.0), scene, grid, rng)
    light = _light(scene, grid, rng)
    grain = rng.uniform(0.5, 3)
    for time in np.linspace(0, 1, length).tolist():
        frame = _sample(photo, view(time) + rng.normal(0, 0.1, 2).astype(np.float32))  # A tripod trembles too.
        if scene in ("subject", "deforming", "plain_wall"):
            frame = add_subject(frame, time)
        noise = grain * rng.standard_normal((height, width, 1), np.float32)
        yield (frame * light(time) + noise).clip(0, 255).astype(np.uint8)


def picture(seed):
    """A stand-in for a photo, with detail at every scale."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(0, 28, (n, 2 * n, 3)), (512, 256), interpolation=cv2.INTER_CUBIC) for n in (4, 16, 48)
    ]
    return (128 + sum(layers)).clip(0, 255).astype(np.uint8)


def short_film(seed=0, scene="subject", move=None, amount=0.0, size=(208, 120)):
    return list(film(picture(seed), picture(seed + 100), scene, move, amount, np.random.default_rng(seed), size, 13))


def _camera(move, reach, grid, rng):
    corner, turn, sign = np.hypot(*grid[0, 0]), rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
    shift = reach * np.array([np.cos(turn), np.sin(turn)])
    nearness = np.interp(grid[..., 1:], [grid[0, 0, 1], grid[-1, 0, 1]], [0.4, 1.6]).astype(np.float32)

    def view(time):
        angle = sign * time * reach / corner
        match move:
            case "pan":
                return grid + np.float32(shift * time)
            case "roll":
                return cv2.transform(grid, cv2.getRotationMatrix2D((0, 0), np.degrees(angle), 1))
            case "zoom":
                return grid * np.float32(1 + angle)
            case "dolly":  # The near ground passes faster than the horizon.
                return grid + nearness * np.float32([angle * corner, 0])
            case "shake":
                return grid + np.float32(shift * np.sin(23 * time) + shift[::-1] * np.sin(37 * time) * [0.4, -0.4])
            case "there_and_back":
                return grid + np.float32(shift * np.sin(np.pi * time))
        return grid

    return view


def _subject(texture, scene, grid, rng):
    """An ellipse over 15 to 50% of the frame. It slides, turns and swells, or melts; at times the camera follows it."""
    half = -grid[0, 0]
    radii = np.float32(half * np.sqrt(rng.uniform(0.15, 0.5) * 4 / np.pi))
    pace = rng.choice([0.05, 0.3, 1.0])
    travel, spin, swell = rng.uniform(-0.7, 0.7, 2) * half, rng.uniform(-30, 30), rng.uniform(-0.2, 0.2)

    def add(frame, time):
        progress = pace * (time - 0.5)
        turned = cv2.getRotationMatrix2D((0, 0), spin * progress, 1 + swell * progress)
        place = cv2.transform(grid - np.float32(travel * progress), turned)
        if scene == "deforming":
            place = place + np.float32(0.1 * half[1] * time) * np.sin(place[..., ::-1] / np.float32(half[1] / 5))
        inside = ((1 - cv2.magnitude(*cv2.split(place / radii))) * radii[1] / 2).clip(0, 1)
        return cv2.blendLinear(_sample(texture, place), frame, inside, 1 - inside)

    return add


def _light(scene, grid, rng):
    across = grid[:1, :, :1] / -grid[0, 0, 0]
    moment, fade, rest = rng.uniform(0.3, 0.7), rng.choice([0.01, 0.3]), rng.choice([0, 0.05, 0.2])

    def light(time):
        if scene == "light_off":
            return np.float32(np.interp(time, [moment, moment + fade], [1, rest]))
        if scene == "shadow":
            slant = across + 0.3 * grid[:, :1, 1:] / grid[0, 0, 1]
            return (0.65 + 4 * (slant - 1.6 * time + 0.8)).clip(0.3, 1)
        return np.float32(1)

    return light


def _cover(photo, size, margin):
    scale = margin * max(size[0] / photo.shape[1], size[1] / photo.shape[0])
    return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def _sample(photo, places):
    centre = np.float32(photo.shape[1::-1]) / 2
    return cv2.remap(photo, places + centre, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
