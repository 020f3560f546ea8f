import random
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from physicedit_diffusers.data.encoding import excerpt
from physicedit_diffusers.data.video import Span, UnreadableClip, picture_track, play, read_frames
from tests.data.clips import color_error, number_of, numbered_clip, numbered_frame, write_clip

PICKED = [0, 4, 12, 20, 28, 36, 44, 48]
FORMATS = {
    "h264.mp4": {},
    "open_gop.mp4": {"options": {"x264-params": "keyint=10:open-gop=1:b-adapt=0:scenecut=0"}},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}, "options": {"g": "10"}},
    "hevc.mov": {"codec": "libx265", "options": {"g": "10", "preset": "ultrafast"}},
    "ten_bits.mkv": {"pixels": "yuv420p10le"},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"cpu-used": "8"}},
    "b_frames.avi": {},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "camcorder.ts": {},
    "raw.h264": {},
}


def numbers(frames):
    return [number_of(frame) for frame in frames]


def test_keyframes_are_within_a_frame_of_the_authors(tmp_path):
    frames = read_frames(numbered_clip(tmp_path / "clip.mp4", size=(832, 480), options={"preset": "veryfast"}))
    source, *keyframes, target = numbers(frames)
    assert (source, target) == (0, 48)
    assert np.abs(np.subtract(keyframes, [5, 13, 21, 29, 37, 44])).max() <= 1
    assert {(frame.mode, frame.size) for frame in frames} == {("RGB", (832, 480))}


@pytest.mark.parametrize("name", FORMATS)
def test_formats_give_the_right_frames_and_so_do_their_copies(tmp_path, name):
    clip = numbered_clip(tmp_path / name, **FORMATS[name])
    frames = read_frames(clip)
    assert numbers(frames) == PICKED
    assert max(map(color_error, frames)) <= 8
    if copy := picture_track(clip):
        assert read_frames(copy) == frames
    assert copy or name in ("raw.h264", "b_frames.avi")


@pytest.mark.parametrize("name", FORMATS)
def test_a_span_is_read_and_cut_at_the_times_that_playing_gives(tmp_path, name):
    clip = numbered_clip(tmp_path / name, 30, **FORMATS[name])
    times = [round(time, 3) for time, _ in play(clip)]
    span = Span(times[7], times[19])
    assert numbers(read_frames(clip, span=span)) == [7, 8, 10, 12, 14, 16, 18, 19]
    assert numbers(frame for _, frame in play(excerpt(clip, span))) == list(range(7, 20))
    assert numbers(frame for _, frame in play(clip, interval=times[10] - 0.005)) == [0, 10, 20, 29]
    with pytest.raises(UnreadableClip, match="no frame after 9 s"):
        read_frames(clip, span=Span(9, 10))


@pytest.mark.parametrize("seed", range(12))
def test_skipping_packets_changes_no_pixel(tmp_path, seed):
    choose = random.Random(seed)
    count = choose.randint(2, 150)
    settings = f"keyint={choose.randint(2, 60)}:bframes={choose.randint(0, 6)}:open-gop={seed % 2}:b-adapt=0"
    texture = np.random.default_rng(seed).integers(0, 256, (32, 48, 3), np.uint8)
    frames = (np.roll(texture, index, axis=1) for index in range(count))
    clip = write_clip(tmp_path / "clip.mp4", frames, options={"x264-params": settings})
    with av.open(str(clip)) as container:
        every = [frame.to_image(interpolation="BICUBIC", threads=1) for frame in container.decode(video=0)]
    picked = [choose.randrange(count) for _ in range(6)]
    assert read_frames(clip, [(index + 0.5) / count for index in picked]) == [every[index] for index in picked]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_a_variable_frame_rate_is_divided_by_time(tmp_path, name):
    times = [*range(0, 1000, 25), *range(1000, 6000, 400)]
    clip = numbered_clip(tmp_path / name, len(times), times=times, options={"bf": "0"})
    picked = [times[number] for number in numbers(read_frames(clip))]
    assert (picked[0], picked[-1]) == (0, times[-1])
    assert np.abs(np.subtract(picked[1:-1], range(500, 6000, 1000))).max() <= 700


def test_a_gif_is_divided_by_time(tmp_path):
    first, *rest = (Image.fromarray(numbered_frame(number)) for number in range(4))
    first.save(tmp_path / "clip.gif", save_all=True, append_images=rest, duration=[100, 300, 100, 100])
    for clip in (tmp_path / "clip.gif", picture_track(tmp_path / "clip.gif")):
        frames = read_frames(clip)
        assert numbers(frames) == [0, 0, 1, 1, 1, 2, 3, 3]
        assert color_error(frames[-1]) == 0


def test_frames_trimmed_by_an_edit_list_are_passed_over(tmp_path):
    clip = numbered_clip(tmp_path / "clip.mp4", 59, times=range(-1000, 4900, 100))
    assert numbers(read_frames(clip)) == [number + 10 for number in PICKED]


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_the_display_matrix_is_applied(tmp_path, degrees, mirror):
    shown = [numbered_frame(number)[:, :: -1 if mirror else 1] for number in (5, 6)]
    clip = write_clip(
        tmp_path / "phone.mov",
        [np.rot90(frame, -degrees // 90).copy() for frame in shown],
        prepare=lambda _, stream: stream.set_display_rotation(degrees, hflip=mirror),
    )
    for source in (clip, picture_track(clip)):
        first, last = read_frames(source, (0, 1))
        assert (first.size, number_of(first), number_of(last)) == ((96, 64), 5, 6)


def tagged(**tags):
    def prepare(_, stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    return prepare


@pytest.mark.parametrize(("matrix", "tag"), [("ITU709", 1), ("ITU601", 6), ("BT2020", 9)])
@pytest.mark.parametrize("color_range", [1, 2])
def test_the_colour_matrix_and_range_follow_the_tags(tmp_path, matrix, tag, color_range):
    prepare = tagged(colorspace=tag, color_range=color_range)
    clip = numbered_clip(tmp_path / "clip.mp4", 2, prepare=prepare, dst_colorspace=matrix, dst_color_range=color_range)
    assert color_error(read_frames(clip)[0]) <= 4


def test_hdr_colours_are_not_washed_out(tmp_path):
    # BT.2408's recipe for showing an sRGB picture in HLG, which puts white at 75% of the signal.
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    shown = 0.203 * (numbered_frame(1) / 255) ** 2.4 @ to_bt2020.T
    light = shown * (shown @ [[0.2627], [0.6780], [0.0593]] + 1e-9) ** (-1 / 6)
    signal = np.where(light <= 1 / 12, np.sqrt(3 * light), 0.1788 * np.log(np.abs(12 * light - 0.2847)) + 0.5599)
    frames = [np.round(signal * 255).astype(np.uint8)] * 2
    prepare = tagged(colorspace=9, color_primaries=9, color_trc=18)
    clip = write_clip(tmp_path / "hlg.mov", frames, pixels="yuv420p10le", prepare=prepare, dst_colorspace="BT2020")
    (frame,) = read_frames(clip, [0])
    assert color_error(frame) <= 20 and color_error(Image.fromarray(frames[0])) > 50
    assert np.asarray(frame)[8, 2].min() >= 225  # White leaves room for highlights.


@pytest.mark.parametrize(("transfer", "signals"), [(18, [0.75, 0.85, 0.95]), (16, [0.58, 0.65, 0.75])])
def test_hdr_highlights_keep_their_order(tmp_path, transfer, signals):
    steps = np.tile(np.repeat(np.multiply(signals, 255), 32)[:, None], (64, 1, 3)).round().astype(np.uint8)
    prepare = tagged(colorspace=9, color_primaries=9, color_trc=transfer)
    clip = write_clip(tmp_path / "a.mov", [steps] * 2, pixels="yuv420p10le", prepare=prepare, dst_colorspace="BT2020")
    assert np.diff(np.asarray(read_frames(clip)[0], int)[32, 16::32, 1]).min() >= 4


def test_frames_get_square_pixels_and_fit_max_side(tmp_path):
    clip = numbered_clip(tmp_path / "clip.mp4", 2, prepare=tagged(sample_aspect_ratio=Fraction(2)))
    assert [read_frames(clip, [1], side)[0].size for side in (None, 500, 48)] == [(192, 64), (192, 64), (48, 16)]


def test_a_copy_has_no_sound_or_place(tmp_path):
    def as_a_phone_would(container, stream):
        container.metadata["location"] = "+48.8584+002.2945/"
        stream.metadata["handler_name"] = "Somebody's phone"
        sound = container.add_stream("aac", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), "fltp", "mono")
        silence.rate = 8000
        container.mux(sound.encode(silence) + sound.encode())

    clip = numbered_clip(tmp_path / "phone.mov", prepare=as_a_phone_would)
    traces = [b"+48.8584", b"Somebody", b"mp4a"]
    assert all(trace in clip.read_bytes() for trace in traces)
    assert not any(trace in picture_track(clip) for trace in traces)


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    clip = numbered_clip(tmp_path / "a.mp4", prepare=lambda container, _: container.metadata.update(title="Glaxon"))
    assert numbers(read_frames(clip.read_bytes().replace(b"Glaxon", "Glaçon".encode("latin-1")))) == PICKED


def test_bad_files_are_refused_with_the_cause(tmp_path):
    whole = numbered_clip(tmp_path / "whole.mp4", muxer={"movflags": "faststart"}).read_bytes()
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile whole.mp4\n")
    for clip, cause in [
        (b"", "does not decode"),
        (b"<html>Too many requests</html>", "does not decode"),
        (tmp_path / "absent.mp4", "No such file"),
        (tmp_path / "playlist.mp4", "does not decode"),
        (whole[:-500], "cut short"),
        (whole[:-900] + bytes(400) + whole[-500:], "does not decode"),
        (numbered_clip(tmp_path / "still.mp4", 1), "fewer than two frames"),
    ]:
        with pytest.raises(UnreadableClip, match=cause):
            read_frames(clip)


def add_clean_aperture(content, width, height):
    """Insert a centred `clap` box after `avcC`. `moov` follows `mdat`, so the chunk offsets stay valid."""
    box, start = struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, 0, 1, 0, 1), content.rindex(b"moov")
    content = bytearray(content)
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        offset = content.index(name, start) - 4
        content[offset : offset + 4] = (int.from_bytes(content[offset : offset + 4]) + len(box)).to_bytes(4)
    offset = content.index(b"avcC", start) - 4
    offset += int.from_bytes(content[offset : offset + 4])
    return bytes(content[:offset] + box + content[offset:])


def test_frames_are_cropped_to_the_clean_aperture(tmp_path):
    frames = [np.pad(numbered_frame(index), ((16, 16), (6, 6), (0, 0))) for index in range(3)]
    path = write_clip(tmp_path / "clip.mov", frames)
    path.write_bytes(add_clean_aperture(path.read_bytes(), 96, 64))
    for images in (read_frames(path), read_frames(picture_track(path)), [image for _, image in play(path)]):
        assert {image.size for image in images} == {(96, 64)}
        assert {number_of(image) for image in images} == {0, 1, 2}
