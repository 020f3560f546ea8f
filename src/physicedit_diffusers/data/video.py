"""Reading chosen frames of a clip as a player would show them."""

import io
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream
from PIL import Image

from .display import Display

KEYFRAME_COUNT = 6
FRAME_POSITIONS = (0, *((part + 0.5) / KEYFRAME_COUNT for part in range(KEYFRAME_COUNT)), 1)

# Without this list FFmpeg also opens playlists, which can point at other files and at URLs.
CONTAINERS = "mov,matroska,gif,avi,mpegts,mpeg,flv,ogg,asf,apng,h264,hevc"
ROUNDING = 0.0006  # of a time that is given in whole milliseconds

Clip = Path | bytes


class UnreadableClip(ValueError):
    """The message gives the cause but not the clip's path, since it may end up in a published report."""


class Span(NamedTuple):
    """The frames on screen from `start` to `end`, in seconds after a clip's first frame."""

    start: float
    end: float


class _Packet(NamedTuple):
    time: Any
    duration: int | None
    is_keyframe: bool
    is_shown: bool


def read_frames(
    clip: Clip, positions: Sequence[float] = FRAME_POSITIONS, max_side: int | None = None, span: Span | None = None
) -> list[Image.Image]:
    """The RGB frames on screen at `positions`, which run from 0 (first frame) to 1 (last) in time, or over `span`.

    By default these are a row's eight: the source, six keyframes and the target. Frames larger than `max_side` shrink.
    """
    with _open(clip) as (container, stream):
        packets = [
            _Packet(packet.pts, packet.duration, packet.is_keyframe, not packet.is_discard)
            for packet in container.demux(stream)
            if packet.size
        ]
        display = _display(stream, max_side)
        indexed = sum(1 for entry in stream.index_entries if entry.size)
        if "mp4" in container.format.name and len(packets) < indexed:
            raise UnreadableClip(f"the clip is cut short: it has {len(packets)} of {indexed} frames")
        frames = _decode_sparsely(clip, stream, packets, positions, span) if _has_times(container) else None
    frames = frames or _decode_fully(clip, positions, span)
    with _explained():
        images = {key: display.show(frame) for key, frame in {id(frame): frame for frame in frames}.items()}
    return [images[id(frame)].copy() for frame in frames]


def play(
    clip: Clip, max_side: int | None = None, interval: float = 0, span: Span | None = None
) -> Iterator[tuple[float, Image.Image]]:
    """Frames with their times in seconds: the first, the last, and between them at most one in each `interval`."""
    start, end = span or (0, float("inf"))
    with _open(clip) as (container, stream):
        display, due = _display(stream, max_side), start
        # Only its successor tells whether a frame is the first of the span, or the last.
        for (time, frame), (following, _) in pairwise(chain(_timed(container, stream, start), [(float("inf"), None)])):
            is_last = following >= end + ROUNDING
            if frame and (is_last or (following > start + ROUNDING and (due == start or time + ROUNDING >= due))):
                due = max(due + interval, time + ROUNDING)
                yield time, display.show(frame)
            if is_last:
                return


def duration(clip: Clip) -> float:
    """Seconds, as the file states them, or 0."""
    with _open(clip) as (container, _):
        return (container.duration or 0) / av.time_base


def picture_track(clip: Path) -> bytes | None:
    """The clip's picture, copied without loss, minus the sound, place, date and device that a phone also records.

    `None` for the odd stream that cannot be copied.
    """
    copy = io.BytesIO()
    with suppress(ValueError), _open(clip) as (container, stream):
        if stream.codec_context.has_b_frames and not _has_times(container):
            return None
        kind = {"gif": "gif", "h264": "mp4", "hevc": "mp4"}.get(stream.codec_context.name, "matroska")
        with av.open(copy, "w", format=kind, options={"fflags": "+bitexact"}) as output:
            track = output.add_stream_from_template(stream, opaque=True)
            for packet in container.demux(stream):
                if packet.size:
                    packet.stream = track
                    output.mux(packet)
        return copy.getvalue()
    return None


def _has_times(container: InputContainer) -> bool:
    """These formats store the order of decoding alone, and FFmpeg makes their timestamps up."""
    return container.format.name not in ("avi", "asf", "h264", "hevc")


def _display(stream: VideoStream, max_side: int | None) -> Display:
    crop = struct.unpack("<4I", stream.codec_context.coded_side_data.get("frame_cropping", bytes(16)))
    return Display(float(stream.sample_aspect_ratio or 1), crop, max_side)


def _timed(container: InputContainer, stream: VideoStream, start: float = 0) -> Iterator[tuple[float, av.VideoFrame]]:
    """Every frame with its time. Where timestamps are missing or out of order, the frame rate stands in.

    Frames before `start` may be left out.
    """
    is_trusted = _has_times(container) or not stream.codec_context.has_b_frames
    step = 1 / float(stream.guessed_rate or 25)
    origin, time = None, -step
    if start and container.format.name.startswith(("mov", "matroska")):  # The others have no exact index.
        origin = next((frame.time for frame in container.decode(stream)), 0) or 0
        container.seek(int((origin + max(start - 1, 0)) / float(stream.time_base or 1)), stream=stream)
    for frame in container.decode(stream):
        stated = frame.time if is_trusted else None
        origin = stated if origin is None else origin
        time = stated - origin if stated is not None and origin is not None and stated - origin > time else time + step
        yield time, frame


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise UnreadableClip(f"the clip does not decode: {error.strerror}") from error


@contextmanager
def _open(clip: Clip, **probing: str) -> Iterator[tuple[InputContainer, VideoStream]]:
    source = io.BytesIO(clip) if isinstance(clip, bytes) else str(clip.absolute())
    options = {"format_whitelist": CONTAINERS} | probing
    with _explained(), av.open(source, "r", options=options) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise UnreadableClip("the file holds no video that FFmpeg can decode")
        stream.codec_context.thread_count = 1  # callers spread clips over the cores
        stream.codec_context.options = {"err_detect": "explode"}  # fail on damage, rather than paint over it
        yield container, stream


def _pick(
    times: Sequence[float], last_duration: float | None, positions: Sequence[float], span: Span | None, unit: float = 1
) -> list[int]:
    """Indices into the sorted `times` of the frames on screen at `positions`. A time's `unit` is so many seconds."""
    if len(times) < 2:
        raise UnreadableClip("the clip has fewer than two frames")
    start, length = times[0], times[-1] - times[0] + (last_duration or times[-1] - times[-2])
    if span:
        if span.start / unit >= times[-1] - times[0]:
            raise UnreadableClip(f"it has no frame after {span.start:g} s, since it lasts {length * unit:.2f} s")
        start, length = start + (span.start + ROUNDING) / unit, min(span.end / unit, length) - span.start / unit
    return [bisect_right(times, start + position * length) - 1 for position in positions]


def _decode_sparsely(
    clip: Clip, stream: VideoStream, packets: list[_Packet], positions: Sequence[float], span: Span | None
) -> list[av.VideoFrame] | None:
    """Decode only what the wanted frames depend on. `None` if the container's timestamps do not lead to them."""
    if len({packet.time for packet in packets} - {None}) < len(packets):
        return None
    shown = sorted((packet.time, index) for index, packet in enumerate(packets) if packet.is_shown)
    last_duration = packets[shown[-1][1]].duration if shown else None
    ranks = _pick([time for time, _ in shown], last_duration, positions, span, float(stream.time_base or 1))
    wanted = [shown[rank] for rank in ranks]
    times = {time for time, _ in wanted}
    needed: set[int] = set()
    for time, index in wanted:
        for earlier in range(index, -1, -1):
            needed.add(earlier)
            if packets[earlier].is_keyframe and packets[earlier].time <= time:
                break

    found: dict[int | None, av.VideoFrame] = {}
    decoder = stream.codec_context
    # Opening a file decodes a frame to probe it, which this second pass over the packets can do without.
    with _open(clip, skip_frame="all") as (container, _):
        for index, packet in enumerate(packet for packet in container.demux(stream.index) if packet.size):
            if index not in needed:
                continue
            ends_run = index + 1 not in needed
            if decoder.name == "h264":
                decoder.skip_frame = "DEFAULT" if packet.pts in times else "NONREF"
            try:
                frames = decoder.decode(packet) + (decoder.decode(None) if ends_run else [])
            except av.InvalidDataError:
                return None
            found |= {frame.pts: frame for frame in frames if frame.pts in times and not frame.is_corrupt}
            if ends_run:
                decoder.flush_buffers()
    return [found[time] for time, _ in wanted] if len(found) == len(times) else None


def _decode_fully(clip: Clip, positions: Sequence[float], span: Span | None) -> list[av.VideoFrame]:
    with _open(clip) as (container, stream):
        wanted = _pick([time for time, _ in _timed(container, stream)], None, positions, span)
    with _open(clip) as (container, stream):
        found = {index: frame for index, frame in enumerate(container.decode(stream)) if index in wanted}
    if any(frame.is_corrupt for frame in found.values()):
        raise UnreadableClip("the clip has damaged frames")
    return [found[index] for index in wanted]
