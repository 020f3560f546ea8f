"""Any photo that people have, as the upright picture that they see."""

import io
import mimetypes
import os
import re
import struct
import warnings
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, UnidentifiedImageError

from ..paths import check_local_path
from .colour import HLG, PQ, can_hold_an_edit, from_profile, profile_mode, profile_of_primaries, shown_hdr, to_srgb

Photo = Image.Image | np.ndarray | torch.Tensor | str | PathLike[str]

MAX_PHOTO_PIXELS = 178_956_970  # where Pillow refuses to open a file
TRAITS = ("icc_profile", "dpi")  # of a photo's `info`, what its edit has too
STORED_ORIENTATION = "stored_orientation"  # in an original's `info`: the EXIF orientation that was applied to it
TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
RAW_SUFFIXES = {".3fr", ".arw", ".cr2", ".cr3", ".dng", ".iiq", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
EXR_SIGNATURE, TIFF_FLOAT_SAMPLES = b"v/1\x01", 3
JPEG_SCAN, JPEG_END = b"\xff\xda", b"\xff\xd9"

# The Hub code runs where this optional reader may be missing.
if find_spec("pillow_heif"):
    import_module("pillow_heif").register_heif_opener()


def open_photo(photo: Photo) -> Image.Image:
    """What the model is given: a new, upright RGB image with no metadata, in sRGB, and laid over white."""
    return to_srgb(open_original(photo))


def open_original(photo: Photo) -> Image.Image:
    """The photo's own 8-bit pixels, upright, as a new RGB or RGBA image. Its `info` has no other metadata than
    its `TRAITS` and `STORED_ORIENTATION`."""
    if isinstance(photo, np.ndarray | torch.Tensor):
        return _as_original(_from_array(photo))
    if not isinstance(photo, Image.Image | str | PathLike):
        raise ValueError(f"An image must be a PIL image, a path, an array or a tensor, not {type(photo).__name__}.")
    path = getattr(photo, "filename", "") if isinstance(photo, Image.Image) else os.fspath(photo)
    name = path or "The image"
    try:
        if isinstance(photo, Image.Image):
            return _as_original(photo, path)
        check_local_path(path)
        # Given the path, Pillow would map an uncompressed TIFF, and scramble one that is stored on its side.
        with Path(path).open("rb") as file:
            _refuse_raw(name, Path(path).suffix.lower() in RAW_SUFFIXES)
            return _as_original(Image.open(file), path)
    except UnidentifiedImageError as error:
        raise ValueError(f"{name} cannot be read as an image: {_explain_unknown_format(Path(path))}") from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"{name} is past the limit of 178 megapixels.") from error
    except FileNotFoundError:
        raise
    except (OSError, SyntaxError, EOFError, RuntimeError) as error:
        raise ValueError(f"{name} cannot be read as an image: {error}") from error


def with_traits_of(original: Image.Image, image: Image.Image) -> Image.Image:
    """Give `image` the photo's profile and resolution, also for a plain `save`, which would drop them from a JPEG."""
    image.info = {trait: original.info[trait] for trait in TRAITS if original.info.get(trait)}
    image.encoderinfo = dict(image.info)
    return image


def orientation_of(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (ValueError, TypeError):
        return 1


def _as_original(image: Image.Image, path: str = "") -> Image.Image:
    if not 0 < image.width * image.height <= MAX_PHOTO_PIXELS:
        raise ValueError(f"The image is {image.width}×{image.height}; it must have 1 pixel to 178 megapixels.")
    tags = getattr(image, "tag_v2", {})
    is_preview = tags.get(ExifTags.Base.NewSubfileType) == 1 and ExifTags.Base.SubIFDs in tags
    _refuse_raw(path or "The image", is_preview or ExifTags.Base.DNGVersion in tags)
    info, pixels = image.info, _loaded(image, path)
    icc, dpi = info.get("icc_profile"), tuple(map(float, info.get("dpi") or ()))
    if not icc and (codes := info.get("nclx_profile")):
        icc = profile_of_primaries(codes["color_primaries"])
        if codes["transfer_characteristics"] in (PQ, HLG):
            pixels = _from_hdr(image, path, codes["transfer_characteristics"])
    if pixels.mode.startswith(("I", "F")):
        pixels = _from_deep_grey(pixels)

    original = pixels.convert("RGBA" if pixels.has_transparency_data else "RGB")
    if icc and not can_hold_an_edit(icc):
        if (mode := profile_mode(icc)) and mode in ("RGB", pixels.mode.removesuffix("A")):
            colour = from_profile(pixels.convert(mode), icc)
            original = Image.merge(original.mode, (*colour.split(), *original.split()[3:]))
        icc = None
    if (orientation := orientation_of(image)) in TURNS:
        original, dpi = original.transpose(TURNS[orientation]), dpi[::-1] if orientation > 4 else dpi
    is_resolution = len(dpi) == 2 and all(1 < each < 2**16 for each in dpi)  # Pillow gives 1 or NaN for none
    original.info = {"icc_profile": icc, "dpi": dpi if is_resolution else None}
    if (stored := orientation if orientation in TURNS else info.get(STORED_ORIENTATION)) is not None:
        original.info[STORED_ORIENTATION] = stored
    return original


def _loaded(image: Image.Image, path: str) -> Image.Image:
    try:
        image.load()
    except OSError:
        if image.format in ("JPEG", "MPO") and path and (whole := _unfinished_jpeg(Path(path).read_bytes())):
            return whole
        raise
    return image


def _unfinished_jpeg(content: bytes) -> Image.Image | None:
    """The picture of a JPEG that lacks only its end marker. It is whole if no pixel depends on what follows."""
    start = 2
    while content[start : start + 2] != JPEG_SCAN:
        if start >= len(content):
            return None
        start += 2 + int.from_bytes(content[start + 2 : start + 4], "big")
    marker = re.compile(rb"\xff[^\x00\xd0-\xd7]").search(content, start + 2)
    scan = content[: marker.start() if marker else None]
    with (
        Image.open(io.BytesIO(scan + JPEG_END)) as plain,
        Image.open(io.BytesIO(scan + b"\x55" * 64 + JPEG_END)) as padded,
    ):
        return plain.copy() if not plain.info.get("progressive") and plain.tobytes() == padded.tobytes() else None


def _explain_unknown_format(path: Path) -> str:
    """Name a format that is valid but unsupported, and how to convert it."""
    tags, advice = Image.Exif(), "Export it from an image editor as an 8-bit or 16-bit TIFF or PNG."
    with (
        path.open("rb") as file,
        suppress(SyntaxError, OSError, struct.error),
        warnings.catch_warnings(action="ignore"),
    ):
        if file.read(len(EXR_SIGNATURE)) == EXR_SIGNATURE:
            return f"it is an OpenEXR file, with unbounded linear values. {advice}"
        file.seek(0)
        tags.load_from_fp(file)
        if TIFF_FLOAT_SAMPLES in np.atleast_1d(tags.get(ExifTags.Base.SampleFormat, 0)):
            return f"it is a TIFF with floating-point samples. {advice}"
    if (mimetypes.guess_type(path.name)[0] or "").startswith("video/"):
        return f"it is a video ({path.suffix[1:].upper()}). Extract a frame: ffmpeg -i VIDEO -frames:v 1 frame.png"
    return "it is damaged, or of no known format."


def _refuse_raw(name: object, is_raw: bool) -> None:
    if is_raw:
        raise ValueError(f"{name} is a camera's raw file. Develop it first, and edit the TIFF, PNG or JPEG.")


def _from_hdr(image: Image.Image, path: str, transfer: int) -> Image.Image:
    """From all of the file's bits where it can be read again: 8 bits of an HDR signal would show bands."""
    codes = np.asarray(import_module("pillow_heif").open_heif(path, convert_hdr_to_8bit=False) if path else image)
    shown = Image.fromarray(shown_hdr(np.atleast_3d(codes)[..., :3], transfer).squeeze())
    if image.has_transparency_data:
        shown.putalpha(image.getchannel("A"))
    return shown


def _from_deep_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255 instead of scaling."""
    values = np.asarray(image)
    # 32-bit images do not state their range.
    if values.max() > (1 if ";16" in image.mode else 255):
        return Image.fromarray((values.clip(0, 65535).astype(np.uint16) >> 8).astype(np.uint8))  # as it does for colour
    return _from_unit_range(values.astype(np.float32) / (1 if values.max() <= 1 else 255))


def _from_array(array: np.ndarray | torch.Tensor) -> Image.Image:
    """Tensors are (channels, height, width) and arrays (height, width, channels), as in diffusers."""
    shape = tuple(array.shape)
    if isinstance(array, torch.Tensor):
        array = array.detach().cpu().movedim(0, -1 if array.ndim == 3 else 0)
        array = (array.float() if array.is_floating_point() else array).numpy()
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[-1] in (3, 4))):
        raise ValueError(
            f"An image of shape {shape} is neither a (height, width, channels) array nor a (channels, height, width) "
            "tensor with 1, 3 or 4 channels."
        )
    white = 65535 if array.dtype == np.uint16 else 255 if np.issubdtype(array.dtype, np.integer) else 1
    if not (array.min() >= -0.01 * white and array.max() <= 1.01 * white):
        raise ValueError(f"A {array.dtype} image must lie in [0, {white}], not [{array.min():g}, {array.max():g}].")
    return _from_unit_range(array.astype(np.float32) / white)


def _from_unit_range(values: np.ndarray) -> Image.Image:
    return Image.fromarray((values.clip(0, 1) * 255).round().astype(np.uint8))
