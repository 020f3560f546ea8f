"""A mask means the same whichever tool saved it, or is refused with its cause."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from physicedit_diffusers.editing.images.masks import open_mask
from physicedit_diffusers.editing.images.photos import TURNS, open_original
from physicedit_diffusers.editing.images.regions import feather_mask
from tests.scenes import scene

PHOTO, BOX = open_original(scene((400, 300))), (100, 80, 180, 200)


def paint_box(mode="L", background=0, brush=255, size=PHOTO.size):
    image = Image.new(mode, size, background)
    image.paste(brush, BOX)
    return image


def replace_alpha(image, alpha):
    return Image.merge("RGBA", (*image.convert("RGB").split(), alpha))


def paint_palette_labels():
    image = paint_box("P", 0, 1)
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


EXPECTED = paint_box()
EQUIVALENT_MASKS = {
    "red brush on a layer": paint_box("RGBA", 0, (204, 50, 50, 255)),
    "translucent brush": paint_box("RGBA", 0, (50, 112, 204, 128)),
    "blue on black": paint_box("RGB", 0, (0, 0, 255)),
    "0 and 1": paint_box(brush=1),
    "0 and 1 in 16 bits": Image.fromarray(np.asarray(paint_box(brush=1)).astype(np.uint16)),
    "0 and 1 in an array": np.asarray(paint_box(brush=1)).astype(np.int64),
    "palette labels": paint_palette_labels(),
    "a fifth of the size": EXPECTED.reduce(5),
    "a larger size": EXPECTED.resize((800, 600), Image.Resampling.NEAREST),
}


@pytest.mark.parametrize("name", EQUIVALENT_MASKS)
def test_equivalent_masks_select_the_same_pixels(name):
    assert np.array_equal(open_mask(EQUIVALENT_MASKS[name], PHOTO), EXPECTED)


def test_gray_selects_in_proportion():
    assert open_mask(paint_box(brush=128), PHOTO).getextrema() == (0, 128)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (replace_alpha(PHOTO, paint_box("L", 255, 0)), "copy of the photo.*alpha channel"),
        (replace_alpha(PHOTO, EXPECTED), "copy of the photo.*alpha channel"),
        (replace_alpha(Image.new("L", PHOTO.size), EXPECTED), "all black.*alpha channel"),
        (Image.composite(Image.new("RGB", PHOTO.size, "white"), PHOTO, EXPECTED), "copy of the photo"),
        (paint_box("RGB", "white", "red"), "no black or transparent area"),
        (EXPECTED.crop((0, 0, 240, 180)), "240×180.*400×300.*crop"),
    ],
)
def test_ambiguous_masks_are_refused(mask, cause):
    with pytest.raises(ValueError, match=cause):
        open_mask(mask, PHOTO)


@pytest.mark.parametrize("orientation", TURNS)
def test_a_mask_is_rotated_only_where_its_shape_shows_the_stored_orientation(tmp_path, caplog, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PHOTO.save(tmp_path / "photo.jpg", exif=exif)
    photo = open_original(open_original(tmp_path / "photo.jpg"))  # as the command and then the pipeline do
    displayed = EXPECTED.transpose(TURNS[orientation])
    assert np.array_equal(open_mask(displayed, photo), displayed)
    assert np.array_equal(open_mask(EXPECTED, photo), displayed if orientation > 4 else EXPECTED)
    assert ("as displayed" in caplog.text) == (orientation <= 4)


@pytest.mark.parametrize("stroke_width", [1, 4, 15])
def test_a_thin_stroke_beside_a_large_region_has_full_strength(stroke_width):
    mask = Image.new("L", (1024, 768))
    ImageDraw.Draw(mask).circle((300, 300), 200, 255)
    mask.paste(255, (450, 300, 1000, 300 + stroke_width))
    weights = feather_mask(mask, mask.size)[0]
    assert weights[300 + stroke_width // 2, 520:980].min() > 0.95
    assert weights[300, 101] < 0.2 and weights[300, 130] == 1
    assert not weights[np.asarray(mask) == 0].any()
