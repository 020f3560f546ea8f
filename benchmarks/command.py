"""Where the time goes in one whole `physicedit edit` of the full-size compact model.

python -m benchmarks.command --width 256 --speed fast --device cpu    # any options of the command

The weights are zeros in sparse files, which multiply like any others but are read faster. The photo has 12 megapixels.
`fast` computes the steps that are typical of a whole-frame edit of 40.
"""

import cProfile
import pstats
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.schedules import compute_only, fast_steps
from physicedit_diffusers.cli import app
from tests.fitting.counting import convert_without_values
from tests.full_size import write_full_size
from tests.small_models import photo

# Each stage's file and function.
STAGES = {
    "Loading": ("loading.py", "load_pipeline"),
    "Reasoning and encoding": ("conditioning.py", "encode_edits"),
    "Transformer": ("fused.py", "forward"),
    "VAE encoder": ("autoencoder.py", "encode"),
    "VAE decoder": ("autoencoder.py", "decode"),
    "Carrying back": ("transfer.py", "compose_result"),
}


def seconds_to_import():
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", "import physicedit_diffusers.fitting.loading"], check=True, capture_output=True
    )
    return time.perf_counter() - started


def profile_an_edit(folder, options):
    convert_without_values(tuple(map(str, write_full_size(folder))), folder / "compact")
    photo((4000, 3000)).save(folder / "photo.jpg")
    files = [folder / "photo.jpg", "Turn off the lamp", "-o", folder / "out.jpg", "--checkpoint", folder / "compact"]
    compute_only(fast_steps(40, third=False))
    with cProfile.Profile() as profile:
        app(["edit", *map(str, files), *options], standalone_mode=False)
    return pstats.Stats(profile)


if __name__ == "__main__":
    imports = seconds_to_import()
    with tempfile.TemporaryDirectory() as folder:
        stats = profile_an_edit(Path(folder), sys.argv[1:])
    print(f"| Stage | Calls | Seconds |\n|---|---:|---:|\n| Imports | | {imports:.1f} |")
    rest = stats.total_tt
    for stage, place in STAGES.items():
        rows = [row for (file, _, name), row in stats.stats.items() if (Path(file).name, name) == place]
        rest -= (seconds := sum(cumulative for _, _, _, cumulative, _ in rows))
        print(f"| {stage} | {sum(calls for calls, *_ in rows)} | {seconds:.1f} |")
    print(f"| Reading, saving and the rest | | {rest:.1f} |\n| All | | {imports + stats.total_tt:.1f} |")
    stats.sort_stats("tottime").print_stats(12)
