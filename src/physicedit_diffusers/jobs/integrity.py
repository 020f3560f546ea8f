"""Whether a result file is whole, and whether anyone has changed it since we wrote it."""

import hashlib
import re
import zlib
from pathlib import Path

from PIL import Image, TiffImagePlugin

BLANK_SEAL = "0" * 64
RECORD_START = b"<physicedit:Record>"
# The record, the room after it, and the seal: the SHA-256 of the file without these three.
SEALED = re.compile(rb"<physicedit:Record>[^<]*</physicedit:Record> *<physicedit:Seal>([0-9a-f]{64})</physicedit:Seal>")
PNG_START, PNG_END, JPEG_START, JPEG_END = b"\x89PNG\r\n\x1a\n", b"IEND\xaeB`\x82", b"\xff\xd8", b"\xff\xd9"


def content_digest(path: Path) -> str:
    """A file's SHA-256. That of a result leaves out its record, so a review does not make it another picture."""
    return _digest(path.read_bytes())


def seal(path: Path) -> None:
    content = bytearray(path.read_bytes())
    if found := SEALED.search(content):
        _put(content, found.start(1), _digest(content).encode())
        path.write_bytes(content)


def is_untouched(path: Path) -> bool:
    """Whether this is a result as we wrote it. Those of release 0.1.0 have no seal, so nobody can tell."""
    found = SEALED.search(content := path.read_bytes())
    return found is not None and found[1].decode() == _digest(content)


def with_record(content: bytes, record: bytes) -> bytearray:
    found, text = SEALED.search(content), RECORD_START + record + b"</physicedit:Record>"
    room = found.start(1) - len(b"<physicedit:Seal>") - found.start() if found else 0
    if found is None or len(text) > room:
        raise ValueError(
            f"The record needs {len(text)} bytes, and the file reserves {room}. Delete it to make it again."
        )
    _put(changed := bytearray(content), found.start(), text.ljust(room))
    return changed


def is_cut_result(path: Path) -> bool:
    """Whether this is what a broken-off copy has left of a result. WebP has its record last, so that may be gone."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(12)
        file.seek(max(0, size - len(PNG_END)))
        tail = file.read()
    if head.startswith(b"RIFF") and head.endswith(b"WEBP"):
        return size < 8 + int.from_bytes(head[4:8], "little")
    if (head.startswith(PNG_START) and tail == PNG_END) or (head.startswith(JPEG_START) and tail.endswith(JPEG_END)):
        return False
    return size == 0 or (_ends_early(path, head) and RECORD_START in path.read_bytes())


def _ends_early(path: Path, head: bytes) -> bool:
    """A file that Pillow merely cannot read may be someone's work, so only a missing end counts."""
    if head.startswith(PNG_START):
        return PNG_END not in path.read_bytes()
    try:
        with Image.open(path) as image:
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                starts, lengths = (image.tag_v2.get(tag, ()) for tag in (273, 279))  # of its strips
                return any(sum(strip) > path.stat().st_size for strip in zip(starts, lengths, strict=False))
            image.load()
    except (OSError, SyntaxError) as error:
        return "truncated" in str(error).lower() or b"</x:xmpmeta>" not in path.read_bytes()
    return False


def _digest(content: bytes | bytearray) -> str:
    found, view = SEALED.search(content), memoryview(content)
    if found is None:
        return hashlib.sha256(view).hexdigest()
    summary, rest = hashlib.sha256(view[: found.start()]), found.end()
    if content.startswith(PNG_START):  # the chunk's checksum depends on the record, so it is left out too
        checksum = _png_chunk_at(content, found.start()).stop
        summary.update(view[rest:checksum])
        rest = checksum + 4
    summary.update(view[rest:])
    return summary.hexdigest()


def _put(content: bytearray, start: int, text: bytes) -> None:
    content[start : start + len(text)] = text
    if content.startswith(PNG_START):
        chunk = _png_chunk_at(content, start)
        content[chunk.stop : chunk.stop + 4] = zlib.crc32(content[chunk]).to_bytes(4)


def _png_chunk_at(content: bytes | bytearray, place: int) -> slice:
    """The type and data of the chunk that holds `place`, which are what its checksum covers."""
    start = len(PNG_START)
    while (end := start + 8 + int.from_bytes(content[start : start + 4])) <= place:
        start = end + 4
    return slice(start + 4, end)
