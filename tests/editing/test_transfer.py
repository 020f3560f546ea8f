"""`transfer_edit` on drawn scenes, whose true edits are known at full size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter

from physicedit_diffusers import transfer_edit
from physicedit_diffusers.editing.images.colour import profile_of_primaries
from physicedit_diffusers.editing.images.photos import open_photo
from tests.scenes import as_image, drifted, levels_of, relit, scene, shrunk, soft_shape, with_ball

PHOTO = scene()
EDIT = with_ball(relit(PHOTO, 0.6))
RELIT, NEW, UNTOUCHED = np.s_[30:-30, 30:300], np.s_[255:320, 390:455], np.s_[:, 530:]


def psnr(image, truth, area=np.s_[:]):
    return 10 * np.log10(255**2 / np.square(levels_of(image) - levels_of(truth))[area].mean())


def share_of_detail(image, truth, area):
    found, true = (levels_of(each) - levels_of(each.filter(ImageFilter.GaussianBlur(1.2))) for each in (image, truth))
    return (found * true)[area].sum() / (true * true)[area].sum()


def share_equal(image, photo, area=np.s_[:]):
    return (np.asarray(image) == np.asarray(photo))[area].all(2).mean()


@pytest.mark.parametrize(
    "drift", [None, {}, {"zoom": 1.04}, {"zoom": 0.97, "shift": (-9, 6), "cast": (-4, -2, 0)}], ids=str
)
def test_each_kind_of_area_gets_what_belongs_there(drift):
    small = shrunk(EDIT if drift is None else drifted(EDIT, **drift))
    result = transfer_edit(PHOTO, small)
    assert share_equal(result, PHOTO, UNTOUCHED) > 0.95
    assert psnr(result, EDIT, RELIT) > psnr(shrunk(EDIT).resize(PHOTO.size), EDIT, RELIT) + 8
    assert 0.8 < share_of_detail(result, EDIT, RELIT) < 1.1
    assert abs(share_of_detail(result, PHOTO, NEW)) < 0.01
    assert psnr(result, EDIT, NEW) > 40


def test_no_old_print_shows_on_a_new_things_rim_and_none_is_lost_beside_it():
    photo = scene((1500, 1000))
    edit = with_ball(photo)
    result = transfer_edit(photo, shrunk(edit, 4))
    distance = np.hypot(*(np.indices((1000, 1500)) - np.array([500, 825])[:, None, None]))
    assert abs(share_of_detail(result, photo, (distance > 80) & (distance < 96))) < 0.015
    assert share_of_detail(result, photo, (distance > 108) & (distance < 125)) > 0.85


@pytest.mark.parametrize("radius", [40, 150, 270])
def test_a_faint_shadow_is_never_taken_for_drift(radius):
    shadow = -0.05 * soft_shape(PHOTO.size, lambda pen: pen.circle((384, 288), radius, 255), 8) * levels_of(PHOTO)
    result = transfer_edit(PHOTO, shrunk(drifted(as_image(levels_of(PHOTO) + shadow), cast=(2, 2, 2))))
    assert ((levels_of(result) - levels_of(PHOTO)) * shadow).sum() / np.square(shadow).sum() == pytest.approx(
        1, abs=0.15
    )


@pytest.mark.parametrize("light", [0.96, 0.9, 1.05])
def test_a_slight_change_of_all_the_light_is_the_edit(light):
    result = transfer_edit(PHOTO, shrunk(as_image(light * levels_of(PHOTO))))
    assert levels_of(result).mean() / levels_of(PHOTO).mean() == pytest.approx(light, abs=0.005)


@pytest.mark.parametrize("distance", [20, 45])
def test_a_thing_that_moves_on_a_plain_ground_is_no_drift(distance):
    photo, moved = Image.new("RGB", PHOTO.size, "white"), Image.new("RGB", PHOTO.size, "white")
    for image, left in ((photo, 290), (moved, 290 + distance)):
        image.paste(PHOTO.crop((0, 0, 190, 190)), (left, 195))
    small = shrunk(moved)
    assert psnr(transfer_edit(photo, small), moved) > psnr(small.resize(photo.size), moved) - 1


@pytest.mark.parametrize("other", [scene(seed=5).rotate(30), PHOTO.crop((200, 150, 600, 450)).resize(PHOTO.size)])
def test_frames_that_do_not_match_give_the_models_picture(other):
    small = shrunk(other)
    assert psnr(transfer_edit(PHOTO, small), small.resize(PHOTO.size, Image.Resampling.LANCZOS)) > 50


def test_ten_edits_in_a_row_leave_the_rest_as_it_was():
    image = PHOTO
    for turn in range(10):
        edit = image.copy()
        ImageDraw.Draw(edit).circle((60 + 30 * turn, 100 + 40 * turn), 25, (250 - 20 * turn, 20, 20 * turn))
        image = transfer_edit(image, shrunk(drifted(edit)))
    assert share_equal(image, PHOTO, np.s_[:, 400:]) == 1
    assert image.getpixel((330, 460)) == pytest.approx((70, 20, 180), abs=3)


def test_colours_outside_srgb_and_alpha_stay(tmp_path):
    photo = PHOTO.convert("RGBA")
    for left in (100, 600):  # two greens that are one in sRGB, where the light changes and where it does not
        photo.paste((0, 250, 0, 255), (left, 100, left + 60, 200))
        photo.paste((40, 250, 0, 255), (left + 60, 100, left + 120, 200))
    photo.paste((9, 9, 9, 0), (0, 500, 768, 576))
    photo.info = {"icc_profile": profile_of_primaries(9), "dpi": (300, 300)}
    seen = open_photo(photo)
    assert seen.getpixel((630, 150)) == seen.getpixel((690, 150))

    result = transfer_edit(photo, shrunk(Image.composite(relit(seen, 0.8), seen, photo)))

    assert share_equal(result, photo, UNTOUCHED) == 1
    assert result.getchannel("A") == photo.getchannel("A")
    assert result.getpixel((190, 150))[0] - result.getpixel((130, 150))[0] > 20
    assert psnr(open_photo(result), relit(seen, 0.8), np.s_[250:480, 30:300]) > 36
    transfer_edit(photo.convert("RGB"), seen).save(tmp_path / "plain.jpg")
    assert Image.open(tmp_path / "plain.jpg").info["icc_profile"] == photo.info["icc_profile"]


@settings(max_examples=30)
@given(*[st.tuples(st.integers(1, 300), st.integers(1, 300))] * 2)
def test_any_sizes_work_and_no_edit_is_no_change(size, edit_size):
    photo = Image.linear_gradient("L").resize(size).point(lambda level: 100 + level // 50).convert("RGB")
    assert transfer_edit(photo, photo.resize(edit_size)).tobytes() == photo.tobytes()
    assert transfer_edit(photo, Image.new("RGB", edit_size, "red")).getcolors() == [(size[0] * size[1], (255, 0, 0))]
