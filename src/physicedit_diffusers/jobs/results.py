"""Result files: the picture, how it was made, the IPTC mark for AI-edited media, and the photo's rights."""

import json
import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, unescape

from PIL import ExifTags, Image, PngImagePlugin

from ..atomic import atomic_path
from ..editing.images.colour import over_white
from ..editing.public_fields import filter_record
from .integrity import BLANK_SEAL, seal, with_record
from .rights import Rights, rights_of, xmp_of

RESULT_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".tif": "TIFF", ".tiff": "TIFF"}
RECORD_VERSION = 1
# Spaces after the record, so that a critic's review can be added with no new encoding of the picture.
ROOM, ROOM_FOR_ANY_REVIEW = 6_000, 24_000
AI_EDITED = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
XMP = """\
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:physicedit="urn:physicedit-diffusers:result">
<Iptc4xmpExt:DigitalSourceType>{source_type}</Iptc4xmpExt:DigitalSourceType>
<xmp:CreatorTool>physicedit-diffusers</xmp:CreatorTool>
<physicedit:Record>{record}</physicedit:Record>{room}<physicedit:Seal>{seal}</physicedit:Seal>{rights}
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def save_result(image: Image.Image, path: Path, record: dict[str, Any], photo: Path | None = None) -> None:
    """`write_result` to a file that appears whole or not at all, in the format that its suffix names."""
    with atomic_path(path) as draft:
        write_result(image, draft, path.suffix, record, photo)


def write_result(image: Image.Image, path: Path, suffix: str, record: dict[str, Any], photo: Path | None) -> None:
    """Write `image` with `record` (instruction, seed, reasoning and so on) as JSON in its XMP.

    Only the fields that `filter_record` allows are written.

    From the source `photo` it takes the rights, title, keywords and the bit depth, and never the location.
    """
    from .depth import has_16_bits, with_low_bits, write_deep  # late, so that a finished run ends without torch

    file_format, rights = RESULT_FORMATS[suffix.lower()], _rights_in(photo)
    room = " " * (ROOM_FOR_ANY_REVIEW if "review" in record else ROOM)
    packet = XMP.format(source_type=AI_EDITED, record=_as_text(record), room=room, seal=BLANK_SEAL, rights=rights.xmp)
    xmp = packet.encode("ascii", "xmlcharrefreplace")
    exif = Image.Exif()
    exif.update({tag: text.encode() for tag, text in rights.tags.items()})
    traits: dict[str, Any] = {name: image.info[name] for name in ("icc_profile", "dpi") if name in image.info}
    if photo and file_format in ("PNG", "TIFF") and has_16_bits(photo):
        write_deep(with_low_bits(image, photo), path, file_format, traits, exif, xmp)
    elif file_format == "PNG":
        text = PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", xmp)
        image.save(path, "PNG", pnginfo=text, exif=exif or None, compress_level=1, **traits)  # 4× the usual speed
    elif file_format == "TIFF":
        image.save(path, "TIFF", tiffinfo={**exif, ExifTags.Base.XMLPacket: xmp}, **traits)
    else:
        flat = over_white(image) if file_format == "JPEG" else image
        flat.save(path, file_format, xmp=xmp, exif=exif or b"", quality=95, subsampling=0, **traits)
    seal(path)


def replace_record(path: Path, record: dict[str, Any]) -> None:
    """The picture's bytes stay as they are."""
    content = with_record(path.read_bytes(), _as_text(record).encode())
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def _as_text(record: dict[str, Any]) -> str:
    return escape(json.dumps(filter_record({"format_version": RECORD_VERSION} | record)))


def _rights_in(photo: Path | None) -> Rights:
    if photo is None:
        return Rights()
    with Image.open(photo) as image:
        return rights_of(image)


def read_record(path: Path) -> dict[str, Any] | None:
    """How the file was made, or `None` if it is no result of ours."""
    try:
        with Image.open(path) as image:
            match = re.search(rb"<physicedit:Record>(.*)</physicedit:Record>", xmp_of(image))
        record = json.loads(unescape(match[1].decode())) if match else None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError):
        return None
    return record if isinstance(record, dict) else None
