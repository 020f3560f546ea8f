"""What a result file keeps of its photo."""

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, PngImagePlugin

from physicedit_diffusers.editing.images.colour import profile_of_primaries
from physicedit_diffusers.jobs.depth import with_low_bits
from physicedit_diffusers.jobs.integrity import is_untouched
from physicedit_diffusers.jobs.results import read_record
from physicedit_diffusers.jobs.rights import rights_of
from tests.command_line import run
from tests.small_models import photo

PROFILE, NOTICE = profile_of_primaries(12), "© 2026 Studio Müller & Co"
PACKET = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:r="http://ns.adobe.com/xap/1.0/rights/" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:ps="http://ns.adobe.com/photoshop/1.0/" r:WebStatement="urn:licence" ps:City="secret place">
<dc:creator><rdf:Seq><rdf:li>The studio</rdf:li></rdf:Seq></dc:creator>
<dc:title><rdf:Alt><rdf:li xml:lang="x-default">Harbor at dawn</rdf:li></rdf:Alt></dc:title>
<dc:subject><rdf:Bag><rdf:li>boats</rdf:li><rdf:li>fog</rdf:li></rdf:Bag></dc:subject></rdf:Description></rdf:RDF></x:xmpmeta>"""


@pytest.fixture
def edit_the_left(small_base, small_checkpoint, tmp_path):
    """Edits a photo of 96×64 inside a mask, so that its right half must stay."""
    mask = Image.new("L", (96, 64))
    mask.paste(255, (0, 0, 48, 64))
    mask.save(tmp_path / "mask.png")
    options = ("--base", small_base, "--checkpoint", small_checkpoint, "--steps", 1, "--no-reasoning")

    def edit(source, output, *more):
        result = run(
            "edit", tmp_path / source, "Melt", "-o", tmp_path / output, "--mask", tmp_path / "mask.png", *options, *more
        )
        assert result.code == 0, result.err
        return result

    return edit


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
def test_profile_resolution_and_rights_last_through_edits_and_the_location_goes(edit_the_left, tmp_path, suffix):
    exif = Image.Exif()
    exif[0x8298] = NOTICE.encode()
    exif.get_ifd(0x8825)[28] = b"secret place"
    photo().save(tmp_path / "in.jpg", exif=exif, xmp=PACKET, icc_profile=PROFILE, dpi=(300, 300))
    edit_the_left("in.jpg", f"first.{suffix}")
    edit_the_left(f"first.{suffix}", f"second.{suffix}")

    result = Image.open(output := tmp_path / f"second.{suffix}")
    assert result.info["icc_profile"] == PROFILE
    assert suffix == "webp" or result.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert rights_of(result).tags == {0x8298: NOTICE, 0x013B: "The studio"}
    assert result.getexif()[0x013B] == "The studio"
    assert all(text in result.info["xmp"] for text in (b"urn:licence", b">Harbor at dawn<", b">boats<", b">fog<"))
    assert b"secret place" not in output.read_bytes()
    assert read_record(output)["masked"]
    if suffix in ("png", "tif"):
        assert np.array_equal(np.asarray(result)[:, 48:], np.asarray(Image.open(tmp_path / "in.jpg"))[:, 48:])


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
def test_alpha_outside_the_edit_stays_where_the_format_has_it(edit_the_left, tmp_path, suffix):
    cutout, text = photo().convert("RGBA"), PngImagePlugin.PngInfo()
    cutout.putalpha(Image.linear_gradient("L").resize(cutout.size).point(lambda level: 2 * max(level - 100, 0)))
    text.add_text("Copyright", NOTICE)
    cutout.save(tmp_path / "in.png", pnginfo=text)
    edit_the_left("in.png", f"out.{suffix}", "--compare")
    result = Image.open(tmp_path / f"out.{suffix}")
    assert rights_of(result).tags == {0x8298: NOTICE}
    if suffix == "jpg":
        assert min(result.getpixel((70, 5))) > 250
    else:
        assert np.array_equal(np.asarray(result)[:, 48:, 3], np.asarray(cutout)[:, 48:, 3])


@pytest.mark.parametrize(("source", "output"), [("png", "tif"), ("tif", "png")])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bits_stay(edit_the_left, tmp_path, source, output, channels):
    samples = np.random.default_rng(0).integers(0, 2**16, (64, 96, channels), np.uint16)
    if source == "tif":  # stored on its side
        tags = [(0x0112, "H", 1, 6, True), (0x8298, "s", 0, NOTICE.encode(), True)]
        options = {"photometric": "rgb" if channels > 1 else "minisblack", "extrasamples": [2] * (channels == 4)}
        tifffile.imwrite(
            tmp_path / "in.tif",
            np.rot90(samples).squeeze(),
            extratags=tags,
            resolution=(240, 240),
            resolutionunit="inch",
            **options,
        )
    else:
        kind = "rgb16" if channels > 1 else "grey16"
        pyvips.Image.new_from_array(samples, interpretation=kind).copy(xres=240 / 25.4, yres=240 / 25.4).pngsave(
            str(tmp_path / "in.png"), bitdepth=16
        )
    edit_the_left(f"in.{source}", f"out.{output}")

    result = pyvips.Image.new_from_file(str(tmp_path / f"out.{output}")).numpy()
    assert result.dtype == np.uint16
    assert (result[:, 48:] == samples[:, 48:]).all()
    assert (result[:, :30, :3] != samples[:, :30, :3]).mean() > 0.9
    assert (result[8:56, :40] >> 8 == result[8:56, :40] & 255).all()  # no bits of the source where it is redrawn
    assert read_record(tmp_path / f"out.{output}")["instruction"] == "Melt"
    assert is_untouched(tmp_path / f"out.{output}")
    with Image.open(tmp_path / f"out.{output}") as image:
        assert image.info["dpi"] == pytest.approx((240, 240), abs=0.02)
        assert source == "png" or rights_of(image).tags[0x8298] == NOTICE


def test_another_mask_is_another_job_and_the_mask_is_never_overwritten(edit_the_left, tmp_path):
    photo().save(tmp_path / "in.png")
    edit_the_left("in.png", "out.png")
    assert "1 already finished" in edit_the_left("in.png", "out.png").err
    Image.new("L", (96, 64), 255).save(tmp_path / "mask.png")
    assert "already finished" not in edit_the_left("in.png", "out.png").err
    with pytest.raises(AssertionError, match="never overwritten"):
        edit_the_left("in.png", "mask.png", "--overwrite")


def test_low_bits_do_not_outline_a_removed_text(tmp_path):
    samples = np.full((500, 500, 3), 200 * 256 + 7, np.uint16)
    samples[100:120, 100:200:4] = 0
    tifffile.imwrite(tmp_path / "photo.tif", samples, photometric="rgb")
    result = with_low_bits(Image.new("RGB", (500, 500), (200,) * 3), tmp_path / "photo.tif")
    assert (result[100:120, 100:197] == 200 * 257).all()
    assert (result[:100] == samples[:100]).all()
