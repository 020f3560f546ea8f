"""`mask_image` and `padding_mask_crop`."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from physicedit_diffusers.editing.images.regions import crop_around
from physicedit_diffusers.editing.images.transfer import transfer_to_original
from physicedit_diffusers.editing.qwen.autoencoder import Autoencoder, to_pixels, unpack
from tests.scenes import levels_of, scene
from tests.small_models import edit, photo, relative_error, seeded

PHOTO = scene((400, 300))


def mask_of(box, size=PHOTO.size):
    mask = Image.new("L", size)
    mask.paste(255, box)
    return mask


MASK = mask_of((100, 80, 180, 200))


@pytest.mark.parametrize(
    "call", [{}, {"padding_mask_crop": 20}, {"keep_detail": False}, {"output_type": "np"}], ids=str
)
def test_outside_the_mask_nothing_changes(pipe, call):
    (result,) = edit(pipe, image=PHOTO, mask_image=MASK, **{"output_type": "pil"} | call)
    changed = np.asarray(result) != np.asarray(PHOTO) if "output_type" not in call else abs(255 * result - PHOTO) > 0.01
    assert not changed.any(2)[np.asarray(MASK) == 0].any()
    assert changed.any(2)[100:180, 120:160].mean() > 0.9


def test_the_seam_fades_and_a_thin_stroke_still_counts():
    grey, red = Image.new("RGB", (1600, 1200), (100,) * 3), Image.new("RGB", (800, 600), (200, 100, 100))
    row = levels_of(transfer_to_original(grey, grey, red, mask_of((400, 300, 1200, 900), grey.size)))[600, :, 0]
    assert np.abs(np.diff(row)).max() < 6
    assert row[800] == 200
    assert transfer_to_original(grey, grey, red, mask_of((400, 300, 412, 900), grey.size)).getpixel((406, 600))[0] > 190


def test_latents_outside_the_mask_end_as_the_sources(pipe):
    image = photo((64, 64))
    final = unpack(edit(pipe, image=image, mask_image=mask_of((0, 0, 24, 64), image.size)), 4)
    with torch.no_grad():
        source = unpack(Autoencoder(pipe.vae).encode(to_pixels([image])), 4)
    assert (
        relative_error(final[..., 3:], source[..., 3:]) < 1e-6 < 0.1 < relative_error(final[..., :3], source[..., :3])
    )


def test_a_crop_gets_the_whole_working_area(pipe):
    sources = pipe.prepare_sources([PHOTO], mask_image=mask_of((100, 80, 120, 100)), padding_mask_crop=6)
    assert (sources.box, sources.grid, sources.result_size) == ((94, 74, 126, 106), (64, 64), PHOTO.size)
    assert sources.images[0].tobytes() == PHOTO.crop(sources.box).resize((64, 64)).tobytes()


@given(st.integers(0, 399), st.integers(0, 299), st.integers(1, 400), st.integers(1, 300), st.integers(0, 500))
def test_a_crop_holds_the_mask_and_its_padding_and_is_no_strip(x, y, width, height, padding):
    mask = mask_of((x, y, x + width, y + height))
    left, top, right, bottom = crop_around(mask, padding)
    assert 0 <= left <= max(x - padding, 0) < min(x + width + padding, 400) <= right <= 400
    assert 0 <= top <= max(y - padding, 0) < min(y + height + padding, 300) <= bottom <= 300
    assert max(right - left, bottom - top) <= 2 * min(right - left, bottom - top)


def test_masks_as_people_make_them(pipe, tmp_path):
    layer = Image.new("RGBA", PHOTO.size, (255, 255, 255, 0))
    layer.paste("white", MASK.getbbox())
    MASK.save(tmp_path / "mask.png")
    forms = [layer, tmp_path / "mask.png", MASK.convert("1"), MASK.resize((100, 75), 0), np.asarray(MASK) / 255]
    for form in [*forms, torch.tensor(np.asarray(MASK) > 0)[None, None]]:
        assert torch.equal(edit(pipe, image=PHOTO, mask_image=form), edit(pipe, image=PHOTO, mask_image=MASK))


def test_each_prompt_may_have_its_mask(pipe):
    masks, call = [mask_of((0, 0, 50, 50)), MASK], {"image": PHOTO, "generator": [seeded(), seeded()]}
    batch = edit(pipe, prompt=["Burn", "Melt it"], mask_image=masks, **call)
    assert torch.equal(batch[1:], edit(pipe, image=PHOTO, mask_image=MASK))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"mask_image": Image.new("L", PHOTO.size)}, "all black"),
        ({"mask_image": MASK.rotate(90, expand=True)}, "shape of the 400×300 photo"),
        ({"padding_mask_crop": 8}, "needs a `mask_image`"),
        ({"mask_image": MASK, "padding_mask_crop": -1}, "whole number"),
    ],
)
def test_refusals_name_their_cause(pipe, call, cause):
    with pytest.raises(ValueError, match=cause):
        edit(pipe, image=PHOTO, **call)
