"""Real encoded clips whose frames say which frame they are."""

from fractions import Fraction
from itertools import chain

import av
import numpy as np

COLORS = np.array([(200, 40, 40), (40, 180, 60), (50, 60, 210), (230, 200, 40)])
BITS = 12


def numbered_frame(number, size=(96, 64)):
    """The top half spells `number` in black and white bars; the bottom half shows COLORS."""
    width, height = size
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[: height // 2] = ((number >> (np.arange(width) * BITS // width)) & 1)[:, None] * 255
    pixels[height // 2 :] = COLORS[np.arange(width) * len(COLORS) // width]
    return pixels


def number_of(image):
    bars = np.asarray(image.convert("L"))[image.height // 4, ((np.arange(BITS) + 0.5) * image.width / BITS).astype(int)]
    return sum(1 << bit for bit in range(BITS) if bars[bit] > 127)


def color_error(image):
    columns = ((np.arange(len(COLORS)) + 0.5) * image.width / len(COLORS)).astype(int)
    return np.abs(np.asarray(image)[image.height * 3 // 4, columns] - COLORS).max()


def write_clip(
    path, frames, codec="libx264", *, pixels="yuv420p", times=None, options=None, muxer=None, prepare=None, **colors
):
    """Encode RGB arrays at 15 fps, or at `times` in milliseconds. `colors` go to PyAV's `reformat`."""
    frames = iter(frames)
    first = next(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    time_base = Fraction(1, 1000 if times else 15)
    with av.open(str(path), "w", options=muxer) as container:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = container.add_stream(codec, rate=15, options=quiet | (options or {}))
        encoder = stream.codec_context
        encoder.height, encoder.width = first.shape[:2]
        encoder.pix_fmt, encoder.time_base, encoder.thread_count = pixels, time_base, 1
        if prepare:
            prepare(container, stream)
        reformatter = av.video.reformatter.VideoReformatter()
        for index, array in enumerate(chain([first], frames)):
            frame = reformatter.reformat(av.VideoFrame.from_ndarray(array), format=pixels, threads=1, **colors)
            frame.pts, frame.time_base = times[index] if times else index, time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbered_clip(path, count=49, codec="libx264", *, first=0, size=(96, 64), **settings):
    return write_clip(path, (numbered_frame(first + index, size) for index in range(count)), codec, **settings)
