"""Scaled down to the working size, a result equals the model's edit, except for a bounded cast and noise."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from physicedit_diffusers import compute_change_map, transfer_edit
from physicedit_diffusers.editing.images.changes import CHANGE_LEVEL
from physicedit_diffusers.editing.images.color_cast import MAX_CAST
from physicedit_diffusers.editing.images.filters import as_planes, blur
from physicedit_diffusers.editing.images.photos import open_photo
from tests.scenes import (
    GLOBAL_EDITS,
    as_image,
    compute_projection,
    drifted,
    levels_of,
    relit,
    scene,
    shrunk,
    soft_shape,
    with_ball,
)

SIZE = (576, 384)
PHOTOS = [scene(SIZE, seed) for seed in range(3)]


def add_shadow(image):
    shadow = soft_shape(image.size, lambda pen: pen.circle((150, 200), 90, 255), 12)
    return as_image(levels_of(image) * (1 - 0.2 * shadow))


def defocus_left_half(image):
    result = image.copy()
    result.paste(image.filter(ImageFilter.GaussianBlur(6)).crop((0, 0, image.width // 2, image.height)))
    return result


LOCAL_EDITS = [with_ball, add_shadow, defocus_left_half, lambda image: relit(image, 0.6)]


def draw_random_edit(photo, rng):
    """Up to two local edits, a global one of any strength, and a cast, at the working size."""
    for index in rng.choice(len(LOCAL_EDITS), rng.integers(3)):
        photo = LOCAL_EDITS[index](photo)
    levels, apply_edit = levels_of(photo), GLOBAL_EDITS[rng.choice(list(GLOBAL_EDITS))]
    change = 3 * rng.random() ** 2 * (apply_edit(levels) - levels) + rng.uniform(-3, 3, 3)
    return shrunk(as_image(levels + change), int(rng.integers(2, 4)))


@pytest.mark.parametrize("seed", range(60))
def test_the_downscaled_result_equals_the_edit(seed):
    photo = PHOTOS[seed % len(PHOTOS)]
    small = draw_random_edit(photo, np.random.default_rng(seed))

    downscaled = transfer_edit(photo, small).resize(small.size, Image.Resampling.BICUBIC)

    # `CHANGE_LEVEL` bounds the noise after this blur. Finer noise is bounded as a whole.
    difference = as_planes(downscaled) - as_planes(small)
    smooth = blur(difference, 4)
    assert smooth.abs().max() < MAX_CAST + CHANGE_LEVEL
    assert smooth.mean((1, 2)).abs().max() < MAX_CAST
    assert (difference - smooth).std() < 2.5


@pytest.mark.parametrize("has_local_edit", [False, True])
@pytest.mark.parametrize("name", GLOBAL_EDITS)
def test_a_global_change_is_retained(name, has_local_edit):
    photo = PHOTOS[0]
    edited = as_image(GLOBAL_EDITS[name](levels_of(photo)))
    result = transfer_edit(photo, shrunk(with_ball(edited) if has_local_edit else edited))
    actual, expected = ((levels_of(each) - levels_of(photo))[:, :260] for each in (result, edited))
    assert compute_projection(actual, expected) > 0.85


@pytest.mark.parametrize("kind", ["wire", "text"])
def test_a_removed_thin_object_stays_removed(kind):
    clean, shape = PHOTOS[0].filter(ImageFilter.GaussianBlur(3)), Image.new("L", SIZE)
    if kind == "wire":
        ImageDraw.Draw(shape).line((0, 40, SIZE[0], 300), 255, 2)
    else:
        ImageDraw.Draw(shape).text((100, 130), "Serial number 0123456789", 255, ImageFont.load_default(12))
    contrast = -60 / 255 * levels_of(shape)[..., None] * np.ones(3)
    result = transfer_edit(as_image(levels_of(clean) + contrast), shrunk(clean, 4))
    assert compute_projection(levels_of(result) - levels_of(clean), contrast) < 0.2


def test_a_defocused_area_stays_blurred():
    photo, edited = PHOTOS[0], defocus_left_half(PHOTOS[0])
    result = transfer_edit(photo, shrunk(edited))
    actual, removed = ((levels_of(each) - levels_of(edited))[:, :270] for each in (result, photo))
    assert compute_projection(actual, removed) < 0.1


def test_grain_that_the_model_loses_is_no_change():
    clean = PHOTOS[0].filter(ImageFilter.GaussianBlur(1))
    photo = as_image(levels_of(clean) + np.random.default_rng(0).normal(0, 4, (SIZE[1], SIZE[0], 1)))
    assert (np.asarray(transfer_edit(photo, clean)) == np.asarray(photo)).all(2).mean() > 0.9


def test_a_zoomed_relit_border_gets_the_new_light_and_the_photos_detail():
    photo, edited = PHOTOS[0], relit(PHOTOS[0], 0.5, everywhere=True)
    error = levels_of(transfer_edit(photo, shrunk(drifted(edited, zoom=1.06, cast=0)))) - levels_of(edited)
    assert max(np.abs(strip).mean() for strip in (error[:8], error[-8:], error[:, :12], error[:, -12:])) < 3


def test_a_zoom_with_a_redrawn_border_keeps_the_models_framing():
    edited = PHOTOS[0].copy()
    edited.paste(scene(SIZE, 9).rotate(180).crop((0, 0, SIZE[0], 90)).point(lambda level: level // 2), (0, 294))
    zoomed = drifted(edited, zoom=1.06, cast=0)
    result = transfer_edit(PHOTOS[0], shrunk(zoomed))
    assert np.abs(levels_of(result.reduce(12)) - levels_of(zoomed.reduce(12))).mean() < 2
    actual, expected = (np.abs(np.diff(levels_of(each)[:270], axis=1)).mean() for each in (result, zoomed))
    assert actual > 0.8 * expected  # the photo's detail is zoomed too


def draw_cutout(ball_top):
    image = Image.new("RGBA", (400, 400))
    draw = ImageDraw.Draw(image)
    draw.ellipse((150, ball_top, 250, ball_top + 100), (200, 30, 30))
    draw.circle((185, ball_top + 30), 8, "white")
    draw.rectangle((40, 340, 360, 380), (90, 60, 30))
    draw.rectangle((40, 280, 100, 340), "white")
    return image


def test_an_object_of_a_cutout_moves_with_its_alpha():
    photo, expected = draw_cutout(40), draw_cutout(230)
    result = transfer_edit(photo, shrunk(open_photo(expected), 2))
    assert np.abs(levels_of(result) - levels_of(expected))[..., 3].mean() < 1
    assert np.abs(levels_of(open_photo(result)) - levels_of(open_photo(expected))).mean() < 1
    assert result.getpixel((185, 260))[3] == result.getpixel((70, 300))[3] == 255  # the highlight, and the white box
    assert result.getpixel((200, 90)) == (255, 255, 255, 0)  # no hidden color where the ball was


def test_a_relit_cutout_keeps_its_alpha():
    photo = draw_cutout(40)
    darker = Image.merge("RGBA", (*as_image(0.6 * levels_of(photo)).split()[:3], photo.getchannel("A")))
    darker.paste("white", (40, 280, 101, 340))
    result = transfer_edit(photo, shrunk(open_photo(darker), 2))
    assert np.abs(levels_of(result) - levels_of(photo))[..., 3].mean() < 0.5
    assert result.getpixel((220, 100)) == pytest.approx((120, 18, 18, 255), abs=4)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_the_change_map_is_white_on_the_edit_alone(tmp_path, suffix):
    photo = PHOTOS[0]
    transfer_edit(photo, shrunk(with_ball(photo))).save(path := tmp_path / f"result.{suffix}", quality=95)
    change_map = compute_change_map(photo, path)
    distance = np.hypot(*(np.indices(SIZE[::-1]) - np.array([192, 317])[:, None, None]))
    assert (change_map.mode, change_map.size) == ("L", SIZE)
    assert levels_of(change_map)[distance < 38].min() > 250
    assert levels_of(change_map)[distance > 65].mean() < 1
