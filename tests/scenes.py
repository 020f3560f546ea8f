"""Drawn pictures with structure at every scale, and what a model might do to them."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def scene(size=(768, 576), seed=0):
    """Tiles with grain and small print."""
    rng, (width, height) = np.random.default_rng(seed), size
    tiles = rng.integers(110, 215, (height // 96 + 1, width // 96 + 1, 3)).repeat(96, 0).repeat(96, 1)[:height, :width]
    levels = tiles.astype(np.float32)
    for cell, strength in ((1, 4), (2, 5), (5, 5), (13, 4)):
        grain = rng.standard_normal((height // cell + 1, width // cell + 1), np.float32)
        levels += strength * np.asarray(Image.fromarray(grain).resize(size, Image.Resampling.BICUBIC))[..., None]
    image = as_image(levels)
    for top in range(8, height, 48):
        ImageDraw.Draw(image).text(
            (top % 37, top), "Serial 0042-7719 handle with care   " * 9, (40, 40, 50), font_size=11
        )
    return image


def as_image(levels):
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))


def levels_of(image):
    return np.asarray(image, np.float32)


def compute_projection(actual, expected):
    """The fraction of the change `expected` that `actual` contains."""
    return (actual * expected).sum() / np.square(expected).sum()


def soft_shape(size, draw, softness):
    shape = Image.new("L", size)
    draw(ImageDraw.Draw(shape))
    return levels_of(shape.filter(ImageFilter.GaussianBlur(softness)))[..., None] / 255


def relit(image, light, everywhere=False):
    """Warmer, and `light` times as bright, on the left 45% or everywhere."""
    width, height = image.size
    lit = 1 if everywhere else soft_shape(image.size, lambda pen: pen.rectangle((0, 0, 0.45 * width, height), 255), 6)
    return as_image(levels_of(image) * (1 + lit * (light * np.float32([1.1, 1, 0.85]) - 1)))


def with_ball(image):
    """A smooth one, in the middle, a fifth of the height across."""
    ball, (width, height) = image.copy(), image.size
    for step in range(40):
        centre = 0.55 * width - 0.0008 * height * step, 0.5 * height - 0.0008 * height * step
        ImageDraw.Draw(ball).circle(
            centre, 0.1 * height * (1 - step / 45), (150 + 2 * step, 20 + 3 * step, 30 + 3 * step)
        )
    return ball


def drifted(image, zoom=1.0, shift=(1.4, -0.9), cast=(4, 3, 5)):
    width, height = image.size
    motion = (1 / zoom, 0, shift[0] + width / 2 * (1 - 1 / zoom), 0, 1 / zoom, shift[1] + height / 2 * (1 - 1 / zoom))
    padded = Image.fromarray(np.pad(np.asarray(image), ((32, 32), (32, 32), (0, 0)), mode="edge"))
    motion = (*motion[:2], motion[2] + 32, *motion[3:5], motion[5] + 32)
    return as_image(
        levels_of(padded.transform(image.size, Image.Transform.AFFINE, motion, Image.Resampling.BICUBIC)) + cast
    )


def shrunk(image, factor=3, noise=0.8):
    """As the model returns it: small, and with an autoencoder's noise."""
    small = levels_of(image.resize((image.width // factor, image.height // factor), Image.Resampling.BICUBIC))
    return as_image(small + np.random.default_rng(1).normal(0, noise, small.shape))


def _get_coordinates(levels):
    """x and y from -1 to 1, which broadcast against (height, width, channels)."""
    return np.linspace(-1, 1, levels.shape[1])[:, None], np.linspace(-1, 1, len(levels))[:, None, None]


# Changes of the whole frame, on (height, width, 3) levels. Each is just past the largest color cast.
GLOBAL_EDITS = {
    "dusk": lambda levels: levels * [0.85, 0.88, 0.98],
    "tint": lambda levels: levels + np.array([10, 0, -10]),
    "haze": lambda levels: 0.92 * levels + 0.08 * 220,
    "dimming": lambda levels: 0.93 * levels,
    "gradient": lambda levels: levels * (1 - 0.075 * (_get_coordinates(levels)[0] + 1)),
    "vignette": lambda levels: levels * (1 - 0.1 * sum(axis**2 for axis in _get_coordinates(levels))),
    "fading": lambda levels: 0.75 * levels + 0.25 * levels.mean(2, keepdims=True),
}
