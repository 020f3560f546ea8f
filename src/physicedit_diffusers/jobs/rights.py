"""A photo's creator, rights, title and keywords: the only metadata that a result takes over."""

from contextlib import suppress
from dataclasses import dataclass, field
from xml.etree import ElementTree

from PIL import ExifTags, Image, IptcImagePlugin

RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"
CREDIT = "{http://ns.adobe.com/photoshop/1.0/}Credit"
LICENCES = ("{http://ns.adobe.com/xap/1.0/rights/}", "{http://creativecommons.org/ns#}")
# Where each field can stand: its EXIF tag, IPTC record, PNG keyword, and XMP property with that property's list type.
FIELDS = (
    (ExifTags.Base.Artist, (2, 80), "Author", f"{DUBLIN_CORE}creator", "Seq"),
    (ExifTags.Base.Copyright, (2, 116), "Copyright", f"{DUBLIN_CORE}rights", "Alt"),
    (None, (2, 5), "Title", f"{DUBLIN_CORE}title", "Alt"),
    (None, (2, 25), None, f"{DUBLIN_CORE}subject", "Bag"),
)


@dataclass
class Rights:
    tags: dict[int, str] = field(default_factory=dict)  # for EXIF
    xmp: str = ""  # properties, to stand in an `rdf:Description`


def rights_of(image: Image.Image) -> Rights:
    """Each field is written in XMP, and creator and copyright in EXIF too, wherever the photo had it."""
    properties, tags = _xmp_properties(image), {}
    for tag, record, keyword, name, list_type in FIELDS:
        value = (tag and image.getexif().get(tag)) or _iptc(image).get(record) or image.info.get(keyword or "")
        text = _as_text(value)
        if name in properties:
            text = "; ".join(filter(None, map(str.strip, properties[name].itertext()))) or text  # EXIF may be ASCII
        elif text:
            properties[name] = ElementTree.Element(name)
            language = {"xml:lang": "x-default"} if list_type == "Alt" else {}
            items = ElementTree.SubElement(properties[name], RDF + list_type)
            for item in value if list_type == "Bag" and isinstance(value, list) else [value]:
                ElementTree.SubElement(items, f"{RDF}li", language).text = _as_text(item)
        if text and tag:
            tags[int(tag)] = text
    return Rights(tags, "".join(ElementTree.tostring(each, encoding="unicode") for each in properties.values()))


def xmp_of(image: Image.Image) -> bytes:
    """libvips writes a PNG's packet as plain text, which Pillow does not take for XMP."""
    packet = image.info.get("xmp") or image.info.get("XML:com.adobe.xmp", b"")
    return (packet.encode() if isinstance(packet, str) else bytes(packet)).rstrip(b"\0")


def _xmp_properties(image: Image.Image) -> dict[str, ElementTree.Element]:
    found = {}
    with suppress(ElementTree.ParseError):  # viewers also pass over a broken packet
        root = ElementTree.fromstring(xmp_of(image))
        for description in root.iterfind(f".//{RDF}RDF/{RDF}Description") if root.tag != f"{RDF}RDF" else root:
            for name, value in description.attrib.items():
                found[name] = ElementTree.Element(name)
                found[name].text = value
            found |= {element.tag: element for element in description}
    wanted = (*(name for *_, name, _ in FIELDS), CREDIT, *LICENCES)
    return {name: element for name, element in found.items() if name.startswith(wanted)}


def _iptc(image: Image.Image) -> dict[tuple[int, int], bytes | list[bytes]]:
    with suppress(SyntaxError, OSError, ValueError):
        return IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
    return {}


def _as_text(value: object) -> str:
    """Pillow reads EXIF text as Latin-1, and cameras and editors write UTF-8 or that."""
    if isinstance(value, list | tuple):
        return "; ".join(map(_as_text, value))
    text = value.decode("latin-1") if isinstance(value, bytes) else value if isinstance(value, str) else ""
    with suppress(UnicodeError):
        text = text.encode("latin-1").decode()
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()
