"""What the report of a build costs at the paper's size: writing it, and using it in Chromium.

python -m benchmarks.build_report FOLDER [--clips 46000]

The clips share one strip of frames, under as many names.
"""

import resource
import shutil
import time
from pathlib import Path
from random import Random

import typer
from playwright.sync_api import expect, sync_playwright

from physicedit_diffusers.data.construction.build import Build
from physicedit_diffusers.data.construction.clips import Clip
from physicedit_diffusers.data.construction.config import BuildConfig
from physicedit_diffusers.data.construction.overrides import REASONING
from physicedit_diffusers.data.construction.report import write_report
from physicedit_diffusers.data.construction.stages.keyframes import Keyframes, strip_path
from physicedit_diffusers.data.schema import Principle
from tests.browser import CHROMIUM
from tests.data.clips import write_clip
from tests.data.construction.filming import short_film


def finished_clips(job: Build) -> list[Clip]:
    """With texts as long as the release's."""
    rng = Random(0)
    words = [word for each in job.catalogue.select() for subject in each.subjects for word in subject.split()]

    def prose(length: int) -> str:
        return " ".join(rng.choices(words, k=length))

    film = write_clip(job.config.output / "clip.mp4", short_film(size=(832, 480)))
    stage = next(stage for stage in job.stages if isinstance(stage, Keyframes))
    size, clips = stage.compute(Clip("", None, film, checksum="strip")).size, job.list_clips()
    for number, clip in enumerate(clips):
        clip.checksum, clip.frame_size, clip.motion, clip.prompt = f"{number:032}", size, 0.001, prose(100)
        if not strip_path(job.store, clip.digest).exists():
            strip_path(job.store, clip.digest).hardlink_to(strip_path(job.store, "strip"))
        clip.principles = [
            Principle(id=n, instruction=prose(25), verdict="supported", comment=prose(15)) for n in "abc"
        ]
        if number % 7:
            clip.description = {"instruction": prose(20)} | {name: prose(80) for name in REASONING}
        else:
            clip.stop("rejected", "verification", "33% of its principles are supported, and 50% must be")
    return clips


def main(folder: Path, clips: int = 46_000) -> None:
    shutil.rmtree(folder / "report", ignore_errors=True)
    models = {stage: {"model": "m"} for stage in ("prompts", "principles", "verification", "annotation")}
    job = Build(BuildConfig(output=folder, clips_per_transition=clips // 46, **models))
    rows = finished_clips(job)
    start, cpu_start = time.perf_counter(), time.process_time()
    write_report(job.report, job.dataset, job.catalogue, job.funnel(rows), rows, is_packed=False)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    print(f"writing {len(rows):,} clips: {seconds:.1f} s, {cpu:.1f} s of CPU")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB")
    scripts = sum(path.stat().st_size for path in job.report.parent.glob("*/*.js"))
    print(f"the page has {job.report.stat().st_size / 1e6:.1f} MB, and the clips' markup {scripts / 1e6:.0f} MB")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        wanted, address = rows[len(rows) * 2 // 3], job.report.resolve().as_uri()
        search = page.get_by_role("searchbox")
        for name, act, count in [
            ("opening", lambda: page.goto(address), 20),
            ("the first search, for an id", lambda: search.fill(wanted.id), 1),
            ("clearing it", lambda: search.fill(""), 20),
            ("a search for words", lambda: search.fill(wanted.texts.get("instruction", wanted.id)), 1),
            ("following a filter's link", lambda: page.goto(f"{address}#Status=rejected"), 20),
        ]:
            start = time.perf_counter()
            act()
            page.wait_for_function(f"document.querySelectorAll('article').length === {count}")
            print(f"{name}: {time.perf_counter() - start:.2f} s")
        expect(page.locator("article h3").first).to_contain_text("Rejected")


if __name__ == "__main__":
    typer.run(main)
