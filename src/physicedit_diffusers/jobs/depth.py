"""16 bits a channel, which Pillow cannot hold in colour. The model works in 8, so the low bits pass around it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
import tifffile
import torch
from PIL import ExifTags, Image, PngImagePlugin

from ..editing.images.filters import dilate, erode
from ..editing.images.photos import TURNS, orientation_of

CLOSING_RADIUS = 0.004  # of the longer side
PNG_HEADER_BYTES = 33


def has_16_bits(photo: Path) -> bool:
    with Image.open(photo) as image:
        is_deep = image.format in ("PNG", "TIFF") and image.mode != "CMYK" and ";16" in str(image.tile)
    return is_deep and _read(photo).format == "ushort"


def with_low_bits(result: Image.Image, photo: Path) -> np.ndarray:
    """The result as (height, width, channels) 16-bit samples. Only unchanged pixels get the photo's low bits."""
    levels, samples = np.asarray(result), _upright_samples(photo)
    deep = levels.astype(np.uint16)
    deep *= 257  # the level repeats in the low byte, so that white stays white
    if samples.shape[:2] != levels.shape[:2]:
        return deep
    if samples.shape[2] < 3:  # grey, with or without alpha
        samples = samples[..., [0, 0, 0, -1][: samples.shape[2] + 2]]
    channel_count = min(levels.shape[2], samples.shape[2])
    is_changed = np.zeros(levels.shape[:2], bool)
    for channel in range(channel_count):
        is_changed |= samples[..., channel] >> 8 != levels[..., channel]
    # Closing fills the gaps between changed pixels, where low bits would outline a removed text.
    radius = math.ceil(CLOSING_RADIUS * max(result.size))
    is_redrawn = erode(dilate(torch.from_numpy(is_changed)[None].byte(), radius), radius)[0].numpy()
    np.copyto(deep[..., :channel_count], samples[..., :channel_count], where=is_redrawn[..., None] == 0)
    return deep


def write_deep(
    samples: np.ndarray, path: Path, file_format: str, info: dict[str, Any], exif: Image.Exif, xmp: bytes
) -> None:
    """`info` has the profile and the resolution, as in Pillow."""
    icc, dpi = info.get("icc_profile"), info.get("dpi")
    if file_format == "TIFF":
        tags = [(tag, "s", 0, text, True) for tag, text in exif.items()]
        tags.append((ExifTags.Base.XMLPacket, "B", len(xmp), xmp, True))
        layout: dict[str, Any] = {
            "photometric": "rgb",
            "extrasamples": ["unassalpha"] * (samples.shape[2] - 3),
            "metadata": None,
        }
        layout |= {"resolution": tuple(map(float, dpi)), "resolutionunit": "inch"} if dpi else {}
        tifffile.imwrite(path, samples, iccprofile=icc, extratags=tags, software=False, **layout)
        return
    across, down = (float(each) / 25.4 for each in dpi or (72, 72))
    image = pyvips.Image.new_from_array(samples, interpretation="rgb16").copy(xres=across, yres=down)
    if icc:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", icc)
    for tag, text in exif.items():
        image.set_type(pyvips.GValue.gstr_type, f"exif-ifd0-{ExifTags.TAGS[tag]}", text.decode())
    content = memoryview(image.pngsave_buffer(bitdepth=16, compression=1))
    with path.open("wb") as file:  # libvips would compress the packet, which the XMP standard forbids
        file.write(content[:PNG_HEADER_BYTES])
        PngImagePlugin.putchunk(file, b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + xmp)
        file.write(content[PNG_HEADER_BYTES:])


def _upright_samples(photo: Path) -> np.ndarray:
    stored = _read(photo)
    with Image.open(photo) as image:
        orientation = orientation_of(image)
    samples = np.atleast_3d(stored.numpy())
    if orientation not in TURNS:
        return samples
    planes = (Image.fromarray(samples[..., channel]).transpose(TURNS[orientation]) for channel in range(stored.bands))
    return np.dstack([np.asarray(plane) for plane in planes])


def _read(photo: Path) -> pyvips.Image:
    """Through a source, because libvips would take `[1]` in a name for options, and would cache a name's content."""
    return pyvips.Image.new_from_source(pyvips.Source.new_from_file(str(photo)), "", access="sequential")
