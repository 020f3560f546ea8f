"""Colour profiles: from a photo's own colours to the sRGB that the model knows, and back."""

import io
import struct

import numpy as np
from PIL import Image, ImageCms

MODE_OF_COLOUR_SPACE = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}

# ITU-T H.273's colour codes, by which HEIF files may state their colours instead of by a profile.
PQ, HLG = 16, 18
# The red, green and blue of each set of primaries, as XYZ under ICC's D50 light.
PRIMARIES = {
    9: ("BT.2020", [[0.67348, 0.27904, -0.00193], [0.16567, 0.67534, 0.02998], [0.12505, 0.04561, 0.79685]]),
    12: ("Display P3", [[0.51512, 0.24120, -0.00105], [0.29198, 0.69225, 0.04189], [0.15710, 0.06657, 0.78407]]),
}
D50 = (0.9642, 1.0, 0.8249)
DIFFUSE_WHITE_NITS = 203  # ITU-R BT.2408
KNEE = 0.6  # of diffuse white, above which HDR's highlights are compressed


def profile_mode(icc: bytes) -> str | None:
    """The Pillow mode that a profile describes. Viewers take a photo with a broken one for sRGB."""
    try:
        mode = MODE_OF_COLOUR_SPACE.get(ImageCms.ImageCmsProfile(io.BytesIO(icc)).profile.xcolor_space.strip())
        return mode if mode and from_profile(Image.new(mode, (1, 1)), icc) else None
    except (OSError, ImageCms.PyCMSError):
        return None


def can_hold_an_edit(icc: bytes) -> bool:
    """Grey and CMYK lack colours that an edit may add, and a scanner's profile may convert one way only."""
    try:
        return bool(in_profile(Image.new("RGB", (1, 1)), icc))
    except (OSError, ImageCms.PyCMSError):
        return False


def from_profile(image: Image.Image, icc: bytes) -> Image.Image:
    """To sRGB. The image has the profile's mode."""
    return ImageCms.buildTransform(io.BytesIO(icc), ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)


def in_profile(image: Image.Image, icc: bytes) -> Image.Image:
    """From sRGB to an RGB profile."""
    return ImageCms.buildTransform(ImageCms.createProfile("sRGB"), io.BytesIO(icc), "RGB", "RGB").apply(image)


def to_srgb(original: Image.Image) -> Image.Image:
    """An RGB or RGBA photo as a viewer shows it: in sRGB, over white, and with no metadata."""
    colour = original.convert("RGB")
    seen = from_profile(colour, icc) if (icc := original.info.get("icc_profile")) else colour
    if original.mode == "RGBA":
        seen.putalpha(original.getchannel("A"))
    seen = over_white(seen)
    seen.info = {}
    return seen


def over_white(image: Image.Image) -> Image.Image:
    return (
        Image.composite(image.convert("RGB"), Image.new("RGB", image.size, "white"), image)
        if image.mode == "RGBA"
        else image
    )


def pq_levels(codes: int) -> np.ndarray:
    """For each code of a PQ signal, the 8-bit level that an ordinary screen should show."""
    power = np.linspace(0, 1, codes) ** (1 / 78.84375)
    return _tone_mapped(
        10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    )


def shown_hdr(codes: np.ndarray, transfer: int) -> np.ndarray:
    """The 8-bit levels for (height, width, channels) PQ or HLG codes that use their type's whole range."""
    count = 256**codes.itemsize
    if transfer == PQ:
        return pq_levels(count)[codes]
    signal = np.linspace(0, 1, count, dtype=np.float32)
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    weights = np.array([0.2627, 0.6780, 0.0593] if codes.shape[2] == 3 else [1], np.float32)
    # BT.2100's gamma acts on the luminance. On each channel, it would saturate the colours.
    parts = (scene[rows] for rows in np.array_split(codes, 1 + len(codes) // 64))
    return np.concatenate([_tone_mapped(1000 * light * (light @ weights)[..., None] ** 0.2) for light in parts])


def _tone_mapped(nits: np.ndarray) -> np.ndarray:
    light = nits / DIFFUSE_WHITE_NITS
    excess = (light - KNEE).clip(0)
    light = np.minimum(light, KNEE) + excess * (1 - KNEE) / (excess + 1 - KNEE)
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * encoded).round().astype(np.uint8)


def profile_of_primaries(code: int) -> bytes | None:
    """An ICC profile with these primaries and sRGB's curve. `None` stands for sRGB's own."""
    if code not in PRIMARIES:
        return None
    name, colourants = PRIMARIES[code]
    levels = np.linspace(0, 1, 1024)
    light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    curve = b"curv" + struct.pack(">2I", 0, len(light)) + (65535 * light).round().astype(">u2").tobytes()

    def fixed(xyz: tuple[float, ...] | list[float]) -> bytes:
        return struct.pack(">3i", *(round(65536 * value) for value in xyz))

    tags = {
        b"desc": b"desc" + struct.pack(">2I", 0, 12) + name.encode().ljust(12, b"\0") + bytes(80),
        b"cprt": b"text" + bytes(4) + b"CC0\0",
        b"wtpt": b"XYZ " + bytes(4) + fixed(D50),
    }
    for channel, xyz in zip((b"r", b"g", b"b"), colourants, strict=True):
        tags |= {channel + b"XYZ": b"XYZ " + bytes(4) + fixed(xyz), channel + b"TRC": curve}
    table, end = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for signature, content in tags.items():
        table += struct.pack(">4s2I", signature, end, len(content))
        end += len(content)
    header = struct.pack(">I4xI12s12x4s28x12s48x", end, 0x02100000, b"mntrRGB XYZ ", b"acsp", fixed(D50))
    return header + table + b"".join(tags.values())
