import io
import struct

import numpy as np
import pillow_heif
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from physicedit_diffusers.editing.images.photos import open_photo
from physicedit_diffusers.editing.images.sizes import prepare_sources
from tests.small_models import photo, seeded

PHOTO = photo()
GREY = PHOTO.convert("L")
LAB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()


def saved(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return Image.open(file)


def difference(first, second):
    assert first.size == second.size
    return np.abs(np.asarray(first, dtype=int) - np.asarray(second.convert("RGB"))).mean()


def rotated_with_tag():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(PHOTO.transpose(Image.Transpose.ROTATE_90), exif=exif)


def half_transparent():
    image, expected = PHOTO.convert("RGBA"), PHOTO.copy()
    image.paste((255, 0, 0, 0), (0, 0, 48, 64))
    expected.paste("white", (0, 0, 48, 64))
    return saved(image), expected


def transparent_palette():
    image = Image.new("P", (96, 64), 1)
    image.putpalette([0, 0, 0, 255, 0, 0])
    return saved(image, transparency=1), Image.new("RGB", (96, 64), "white")


def with_swapped_primaries():
    """A profile whose red is sRGB's blue and whose blue is its red."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    return saved(Image.merge("RGB", PHOTO.split()[::-1]), icc_profile=profile)


FORMS = {
    "exif rotation": (rotated_with_tag(), PHOTO),
    "16-bit": (saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)), GREY),
    "float tiff": (saved(Image.fromarray(np.asarray(GREY, dtype=np.float32) / 255), "TIFF"), GREY),
    "transparent": half_transparent(),
    "transparent palette": transparent_palette(),
    "rgba": (PHOTO.convert("RGBA"), PHOTO),
    "palette": (PHOTO.quantize(), PHOTO.quantize()),
    "greyscale": (GREY, GREY),
    "cmyk": (PHOTO.convert("CMYK"), PHOTO),
    "1-bit": (PHOTO.convert("1"), PHOTO.convert("1")),
    "colour profile": (with_swapped_primaries(), PHOTO),
    "profile of other channels": (saved(PHOTO, icc_profile=LAB_PROFILE), PHOTO),
    "broken profile": (saved(PHOTO, icc_profile=b"nonsense"), PHOTO),
    "uint8 array": (np.asarray(PHOTO), PHOTO),
    "float array": (np.asarray(PHOTO) / 255, PHOTO),
    "batched array": (np.asarray(PHOTO)[None], PHOTO),
    "tensor": (torch.tensor(np.asarray(PHOTO)).permute(2, 0, 1) / 255, PHOTO),
    "batched grey tensor": (torch.tensor(np.asarray(GREY))[None, None], GREY),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_edits_like_the_plain_photo(pipe, form):
    call = {"prompt": "Melt", "reasoning": False, "num_inference_steps": 1, "keep_detail": False}
    actual, expected = (pipe(image, generator=seeded(), **call).images[0] for image in FORMS[form])
    assert actual == expected
    if "batched" not in form:
        assert difference(open_photo(FORMS[form][0]), FORMS[form][1]) == 0


@pytest.mark.parametrize("suffix", ["heic", "webp", "avif", "jpg", "tiff"])
def test_files(tmp_path, suffix):
    PHOTO.save(tmp_path / f"photo.{suffix}", quality=95 if suffix != "tiff" else None)
    assert difference(open_photo(tmp_path / f"photo.{suffix}"), PHOTO) < 3


def test_unreadable_files_are_named(tmp_path):
    PHOTO.save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:500])
    with pytest.raises(ValueError, match=r"cut\.png cannot be read"):
        open_photo(tmp_path / "cut.png")


def test_too_many_pixels(tmp_path):
    huge = Image.new("1", (14000, 13000))
    huge.save(tmp_path / "huge.png")
    for form in (huge, tmp_path / "huge.png"):
        with pytest.raises(ValueError, match="178 megapixels"):
            open_photo(form)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.full((8, 8, 3), 255.0), r"\[0, 1\]"), (torch.zeros(16, 8, 8), "channels"), (np.full((8, 8), np.nan), "nan")],
)
def test_ambiguous_arrays(array, cause):
    with pytest.raises(ValueError, match=cause):
        open_photo(array)


@pytest.mark.parametrize(
    ("size", "asked", "grid", "result"),
    [
        ((1080, 1920), {}, (768, 1376), (1080, 1920)),
        ((101, 75), {}, (1184, 896), (101, 75)),
        ((640, 640), {"height": 512, "width": 512}, (512, 512), (512, 512)),
        ((300, 200), {"height": 100}, (160, 112), (150, 100)),
        ((300, 200), {"width": 90}, (96, 64), (90, 60)),
    ],
)
def test_sizes_for_qwen(size, asked, grid, result):
    sources = prepare_sources([Image.new("RGB", size)], 1024, 16, **asked)
    assert (sources.grid, sources.result_size) == (grid, result)


@given(st.lists(st.tuples(st.integers(10, 320), st.integers(10, 320)), min_size=1, max_size=3))
def test_every_photo_gets_whole_tokens_at_about_the_working_area(sizes):
    sources = prepare_sources([Image.new("RGB", size) for size in sizes], 256, 16)
    assert sources.result_size == sizes[-1]
    for image in sources.images:
        assert image.width % 16 == image.height % 16 == 0
        assert 0.4 < image.width * image.height / 256**2 < 2


@pytest.mark.parametrize(
    ("tag", "kind", "value"), [(0x011A, 2, b"abc"), (0x0131, 3, b"\7\0"), (0x0128, 11, b"\0\0\xc0?")]
)
def test_an_odd_tag_beside_the_orientation_does_no_harm(tag, kind, value):
    entries = struct.pack("<HHI4s", 0x0112, 3, 1, b"\6") + struct.pack(
        "<HHI4s", tag, kind, 4 if kind == 2 else 1, value
    )
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + bytes(4)
    assert difference(open_photo(saved(PHOTO.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)), PHOTO) < 3


@pytest.mark.parametrize(
    "tail", [b"", b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(50_000)], ids=["bare", "video"]
)
def test_a_whole_jpeg_needs_no_end_marker_but_a_cut_one_is_refused(tmp_path, tail):
    PHOTO.save(path := tmp_path / "photo.jpg")
    content, expected = path.read_bytes(), open_photo(path)
    path.write_bytes(content[:-2] + tail)
    assert open_photo(path) == expected
    path.write_bytes(content[:-200])
    with pytest.raises(ValueError, match="cannot be read"):
        open_photo(path)


@pytest.mark.parametrize(("name", "tags"), [("shot.tif", {50706: b"\1\4\0\0"}), ("shot.NEF", {})])
def test_a_raw_files_thumbnail_is_not_taken_for_the_photo(tmp_path, name, tags):
    PHOTO.save(tmp_path / name, "TIFF", tiffinfo=tags)
    with pytest.raises(ValueError, match=f"{name} is a camera's raw file"):
        open_photo(tmp_path / name)


@pytest.mark.parametrize(
    ("primaries", "transfer", "signal", "expected"),
    [
        (12, 13, (0.917, 0.200, 0.139), (255, 0, 0)),  # sRGB's red in Display P3
        (9, 16, (0.4127,) * 3, (118, 118, 118)),  # 18% of diffuse white in PQ: 36.5 nits
        (9, 18, (0.4356,) * 3, (118, 118, 118)),  # and in HLG
        (1, 18, (0.5, 0.25, 0.25), (125, 64, 64)),  # scene light of 1/12 and 1/48, times its luminance^0.2
    ],
)
def test_a_heif_with_colour_codes_is_seen_as_a_viewer_shows_it(tmp_path, primaries, transfer, signal, expected):
    samples = np.full((64, 64, 3), np.array(signal) * 65535).astype("<u2")
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
    pillow_heif.from_bytes("RGB;16", (64, 64), samples.tobytes()).save(tmp_path / "photo.HIF", quality=95, **codes)
    assert open_photo(tmp_path / "photo.HIF").getpixel((32, 32)) == pytest.approx(expected, abs=5)


def test_an_uncompressed_tiff_on_its_side(tmp_path):
    GREY.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "photo.tif", tiffinfo={0x0112: 6})
    assert difference(open_photo(tmp_path / "photo.tif"), GREY) == 0
