"""Speed and memory of `physicedit data convert`, on clips of the release's size.

pip install scikit-image imageio-ffmpeg
python benchmarks/convert.py
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import imageio.v2 as imageio
import numpy as np
import psutil
import skimage.data
from PIL import Image

from physicedit_diffusers.data.packing import usable_cores
from physicedit_diffusers.data.release.side_files import ANNOTATIONS, DROP_LIST
from physicedit_diffusers.data.taxonomy import TRANSITIONS
from physicedit_diffusers.data.video import read_frames

SIZE = (832, 480)
FRAMES = 49
PICKED = (0, 4, 12, 20, 28, 36, 44, 48)
BIT_RATE = 505_000  # makes about 152 kB a clip, which is the release's 7 GB over 45,990 clips
RELEASE_ROWS = 38_620
PHOTOS = ("astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry", "hubble_deep_field")


def write_clip(path: Path, seed: int) -> None:
    """A still photo, with another drifting across it while the light changes."""
    random = np.random.default_rng(seed)
    scene, subject = (Image.fromarray(getattr(skimage.data, PHOTOS[(seed + i) % len(PHOTOS)])()) for i in (0, 1))
    scene, subject = scene.resize(SIZE, Image.Resampling.BICUBIC), subject.resize((300, 300)).convert("RGBA")
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=15, bit_rate=BIT_RATE)
        stream.width, stream.height = SIZE
        speed, turn = random.uniform(3, 9), random.uniform(-2, 2)
        for index in range(FRAMES):
            frame, turned = scene.copy(), subject.rotate(turn * index, Image.Resampling.BILINEAR)
            frame.paste(turned, (round(40 + speed * index), 90), turned)
            lit = (np.asarray(frame) * (1 - index / 200)).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(lit)))
        container.mux(stream.encode())


def write_release(root: Path, clips: list[Path], count: int) -> None:
    words = "The ice softens at its edges, and water runs down and gathers on the plate. "
    principles = [{"id": str(i), "instruction": words * 2, "visual_cues": [words] * 3} for i in range(3)]
    line = {
        "prompt": words * 8,
        "edit_instruction": words,
        "triplet": {f"{part}_prompt": words * 8 for part in ("first_state", "middle_transition", "final_state")},
        "stage_a": {"principles": principles},
        "stage_b": {"rule_checks": [{"id": str(i), "result": "supported", "comment": words} for i in range(3)]},
    }
    for first, category in enumerate(TRANSITIONS.values()):
        folder = root.joinpath(*category)
        folder.mkdir(parents=True)
        numbers = range(first, count, len(TRANSITIONS))
        for number in numbers:
            (folder / f"{number}.mp4").write_bytes(clips[number % len(clips)].read_bytes())
        (folder / ANNOTATIONS).write_text("".join(json.dumps(line | {"idx": number}) + "\n" for number in numbers))
        (folder / DROP_LIST).touch()


def bare_pyav(clip: Path) -> list[Image.Image]:
    with av.open(str(clip)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        return [frame.to_image(threads=1) for index, frame in enumerate(container.decode(video=0)) if index in PICKED]


def authors_method(clip: Path) -> list[Image.Image]:
    """Their loader's steps, less its resizing: count the frames, then make an image of each, through imageio."""
    with imageio.get_reader(clip, "ffmpeg") as reader:
        frames = [Image.fromarray(reader.get_data(index)).convert("RGB") for index in range(reader.count_frames())]
    return [frames[index] for index in PICKED]


def cpu_seconds() -> float:
    """Includes finished children, since imageio decodes in a subprocess."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def compare_readers(clips: list[Path]) -> None:
    readers = {"read_frames": read_frames, "bare PyAV": bare_pyav, "the authors' method": authors_method}
    seconds: dict[str, list[float]] = {name: [] for name in readers}
    for clip in clips * 3:
        for name, reader in readers.items():
            start = cpu_seconds()
            reader(clip)
            seconds[name].append(cpu_seconds() - start)
    print("Eight frames of a clip, median CPU time of interleaved runs:")
    for name, values in seconds.items():
        median, bare = statistics.median(values), statistics.median(seconds["bare PyAV"])
        print(f"  {name:20} {median * 1000:6.1f} ms  {median / bare:5.2f}× bare PyAV")


def time_command(release: Path, output: Path, count: int) -> None:
    command = [sys.executable, "-m", "physicedit_diffusers", "data", "convert", str(release), str(output)]
    psutil.cpu_percent()
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    size, scale = sum(path.stat().st_size for path in output.rglob("*.parquet")), RELEASE_ROWS / count
    print(f"{count} clips: {wall:.1f} s, {cpu:.1f} s of CPU, peak memory {usage.ru_maxrss / 1024:.0f} MiB")
    print(f"  used {cpu / wall:.2f} of {usable_cores()} cores; the machine was {psutil.cpu_percent():.0f}% busy in all")
    print(f"  whole release: {wall * scale / 60:.0f} min, {cpu * scale / 60:.0f} of CPU, {size * scale / 1e9:.0f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clips", type=int, nargs="*", default=[100, 1000], help="sizes of the releases to convert")
    counts = parser.parse_args().clips
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        clips = [scratch / f"{seed}.mp4" for seed in range(12)]
        for seed, clip in enumerate(clips):
            write_clip(clip, seed)
        print(f"Clips of {statistics.mean(clip.stat().st_size for clip in clips) / 1000:.0f} kB on average.")
        compare_readers(clips)
        for count in counts:
            write_release(scratch / f"release{count}", clips, count)
            time_command(scratch / f"release{count}", scratch / f"dataset{count}", count)


if __name__ == "__main__":
    main()
