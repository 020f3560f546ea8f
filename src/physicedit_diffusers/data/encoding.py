"""Writing clips."""

import io
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from .video import Clip, Span, play

EXCERPT_SIDE = 1280
EXCERPT_FRAMES = 300
TICKS = 90_000  # a second


def encode_video(frames: Iterable[tuple[float, np.ndarray]], rate: int, preset: str = "medium") -> bytes:
    """An H.264 MP4 file of RGB frames, each with its time in seconds. The same frames give the same bytes."""
    frames = iter(frames)
    first = next(frames)
    height, width = (side - side % 2 for side in first[1].shape[:2])
    file, reformatter = io.BytesIO(), VideoReformatter()
    with av.open(file, "w", format="mp4") as container:
        # x264's output varies with its threads, and with which of its routines for the processor it takes.
        options = {"crf": "16", "preset": preset, "threads": "1", "x264-params": "cpu-independent=1"}
        stream = container.add_stream("libx264", rate=rate, options=options)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.time_base = height, width, Fraction(1, TICKS)
        for time, pixels in chain([first], frames):
            rgb = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame = reformatter.reformat(rgb, width, height, "yuv420p", threads=1)
            frame.pts, frame.time_base = round((time - first[0]) * TICKS), Fraction(1, TICKS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def excerpt(clip: Clip, span: Span, max_side: int | None = None) -> bytes:
    """`span` as a clip of its own. Copying its packets would bring along hidden frames that were trimmed away."""
    side = min(max_side or EXCERPT_SIDE, EXCERPT_SIDE)
    frames = play(clip, side, interval=(span.end - span.start) / EXCERPT_FRAMES, span=span)
    return encode_video(((time, np.asarray(image)) for time, image in frames), rate=30, preset="veryfast")
