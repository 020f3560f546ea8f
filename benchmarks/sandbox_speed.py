"""Work against quality on the sandbox: `fast` and its parts, beside other caches and fewer steps.

python -m benchmarks.sandbox_speed FOLDER

Work is counted, not timed: the tokens that enter a block, weighted as in the real model, as a share of `exact`'s.
"""

import ast
import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
from diffusers import MagCacheConfig, SeaCacheConfig
from matplotlib.figure import Figure

from benchmarks.sandbox_runs import CLIPS, error_ratio, evaluate, print_head, print_row
from physicedit_diffusers.editing.qwen.autoencoder import unpack
from physicedit_diffusers.editing.speed.reuse import NO_REUSE, Reuse
from physicedit_diffusers.evaluation.pixels import open_picture
from physicedit_diffusers.evaluation.run import Run
from physicedit_diffusers.evaluation.scoring import score_run
from physicedit_diffusers.sandbox.model import load_sandbox
from physicedit_diffusers.sandbox.pen import FLOOR, Pen
from physicedit_diffusers.sandbox.world import series

SCENES, STEPS, BRANCHES, IMAGE_TOKENS = 42, 40, 2, 128
TEXT_SHARE = 415 / 8192  # of the image's tokens, in the real model
BLOCK_SHARES = (1 / 60, *[59 / 180] * 3)  # cache-dit always runs the first block, which there is one of 60
THRESHOLDS = (0.1, 0.15, 0.25, 0.4)
SIDES = ("Edits of a part", "Edits of the whole frame")
WHOLE_FRAME = "light intensity change"


@dataclass
class Method:
    """Settings of `fast`, or what gives a stock transformer its cache."""

    reuse: Reuse = NO_REUSE
    add_cache: Callable[[Any], None] | None = None
    steps: int = STEPS


@dataclass
class Point:
    work: float
    closeness: float
    worst: float
    error_ratio: float


def measure(folder: Path, name: str, method: Method) -> tuple[Run, dict[str, float]]:
    """The run, and each case's work, which is kept beside it for a rerun."""
    counts = [0.0]

    def count(share: float, _: Any, inputs: tuple[torch.Tensor]) -> None:
        counts[-1] += share * (inputs[0].shape[1] / IMAGE_TOKENS + TEXT_SHARE) / (1 + TEXT_SHARE) / STEPS / BRANCHES

    def load() -> Any:
        pipe = load_sandbox()
        if method.add_cache:
            pipe.fuse_lora()
            pipe.unload_lora_weights()
        else:
            pipe.optimize("fast", compile=False, **asdict(method.reuse))
        for block, share in zip(pipe.transformer.transformer_blocks, BLOCK_SHARES, strict=True):
            (block.attn.to_q if method.add_cache else block.image.qkv).register_forward_pre_hook(partial(count, share))
        if method.add_cache:
            method.add_cache(pipe)
        pipe.vae.decoder.register_forward_pre_hook(lambda *_: counts.append(0.0))
        return pipe

    settings = {"speed": None} if method.add_cache else {"speed": "fast", "reuse": asdict(method.reuse)}
    run = evaluate(folder, re.sub(r"\W+", "-", name).strip("-"), load, SCENES, steps=method.steps, **settings)
    record = run.folder / "work.txt"
    if len(counts) > 1:
        np.savetxt(record, counts[:-1])
    in_order = sorted(run.cases, key=lambda case: run.image(case).stat().st_mtime_ns)
    return run, dict(zip((case.id for case in in_order), np.loadtxt(record), strict=True))


def points(folder: Path, name: str, method: Method, exact: Run) -> list[Point]:
    """For edits of a part of the frame, and of all of it."""
    run, work = measure(folder, name, method)
    closeness, ratios = score_run(run, reference=exact).metrics["closeness"].tallies, error_ratio(run).tallies

    def point(is_whole: bool) -> Point:
        ids = [case.id for case in run.cases if (case.groups[-1] == WHOLE_FRAME) == is_whole]
        decibels, (error, change) = [closeness[key].total for key in ids], np.sum([ratios[key] for key in ids], axis=0)
        return Point(np.mean([work[key] for key in ids]), np.mean(decibels), min(decibels), error / change)

    return [point(False), point(True)]


def noisy_latents(module, args, kwargs):
    """The target's share of what a stock transformer is given."""
    _, rows, columns = kwargs["img_shapes"][0][0]
    return list(unpack(kwargs["hidden_states"][:, : rows * columns], rows)[:, :, None])


def add_sea_cache(threshold: float, most_skipped: int, pipe: Any) -> None:
    config = SeaCacheConfig(threshold, max_consecutive_cached=most_skipped, raw_vision_callback=noisy_latents)
    pipe.transformer.enable_cache(config)


def add_mag_cache(threshold: float, most_skipped: int, pipe: Any) -> None:
    pipe.transformer.enable_cache(MagCacheConfig(threshold, most_skipped, 0.1, STEPS, magnitude_ratios()))


def add_cache_dit(threshold: float, pipe: Any) -> None:
    import cache_dit

    options = {"max_warmup_steps": 4, "enable_separate_cfg": True, "num_inference_steps": STEPS}
    config = cache_dit.DBCacheConfig(Fn_compute_blocks=1, residual_diff_threshold=threshold, **options)
    cache_dit.enable_cache(pipe.transformer, cache_config=config)


@cache
def magnitude_ratios() -> list[float]:
    """MagCache's calibration, which it prints, averaged over one scene of each transition."""
    pipe, clips = load_sandbox(), list(series("calibration", 7))
    pipe.transformer.enable_cache(MagCacheConfig(calibrate=True, num_inference_steps=STEPS))
    with redirect_stdout(io.StringIO()) as printed:
        pipe([clip.frame(0) for clip in clips], [clip.instruction for clip in clips], generator=torch.manual_seed(0))
    return torch.tensor(list(map(ast.literal_eval, re.findall(r"\[1\.0,.*\]", printed.getvalue())))).mean(0).tolist()


def families() -> dict[str, dict[str, Method]]:
    """The chart's lines, each with its settings."""
    lines = {
        "fast": {f"{threshold}": Method(Reuse(threshold)) for threshold in THRESHOLDS},
        "fast with regions": {f"{each}": Method(Reuse(each, source_interval=3)) for each in THRESHOLDS},
        "SeaCache": {
            f"{threshold}, {most}": Method(add_cache=partial(add_sea_cache, threshold, most))
            for threshold, most in ((0.1, 2), (0.25, 1), (0.25, 2), (0.25, 5), (0.5, 5), (1, 2), (1, 3), (1, 5))
        },
        "MagCache": {f"{most}": Method(add_cache=partial(add_mag_cache, 0.5, most)) for most in (1, 2, 3, 5)},
        "cache-dit": {f"{limit}": Method(add_cache=partial(add_cache_dit, limit)) for limit in (0.05, 0.1, 0.2)},
        "Fewer steps": {f"{steps}": Method(steps=steps) for steps in (8, 12, 18, 24)},
    }
    return {name: line for name, line in lines.items() if name != "cache-dit" or find_spec("cache_dit")}


def worst_loss_of_shadows(run: Run, exact: Run) -> float:
    """Over the pixels that change where no prop is: the difference from `exact`, as a share of its change there."""
    shares = []
    for case in run.cases:
        clip, pen = CLIPS[case.id], Pen()
        pen.centre = clip.scene.centres[0]
        for state in (clip.scene.subject, *clip.scene.subject.outcomes()):
            state.draw(pen)
        pictures = (clip.frame(0), *(open_picture(each.image(case)) for each in (exact, run)), *clip.answers())
        source, expected, result, *answers = (np.asarray(picture, float) for picture in pictures)
        is_clear = np.pad(pen.sheet()[1][..., 0] == 0, ((0, FLOOR), (0, 0)), constant_values=True)
        where = is_clear & (np.abs(np.array(answers) - source).max(axis=(0, 3)) > 8)
        shares.append(np.abs(result - expected)[where].sum() / np.abs(expected - source)[where].sum())
    return max(shares)


def least_work(line: list[Point], closeness: float) -> float:
    """That a method needs to come this close, between its settings that no other of its own beats."""
    best = [p for p in line if not any(q.work < p.work and q.closeness >= p.closeness for q in line)]
    levels, works = zip(*sorted((p.closeness, p.work) for p in best), strict=True)
    return np.interp(closeness, levels, works, right=np.nan)


def print_gains(lines: dict[str, list[list[Point]]]) -> None:
    peers = [line for name, line in lines.items() if not name.startswith("fast")]
    for side, title in enumerate(SIDES):
        ours = [each[side] for each in lines["fast"]]
        needed = [np.nanmin([least_work([each[side] for each in line], p.closeness) for line in peers]) for p in ours]
        gains = (f"{work / p.work:.2f}× at {p.closeness:.1f} dB" for work, p in zip(needed, ours, strict=True))
        print(f"{title}: the best peer's work is", ", ".join(gains))


def draw_chart(lines: dict[str, list[list[Point]]], path: Path) -> None:
    figure = Figure((10, 4.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for side, (axes, title) in enumerate(zip(panels, SIDES, strict=True)):
        for name, line in lines.items():
            work, closeness = zip(*sorted((100 * each[side].work, each[side].closeness) for each in line), strict=True)
            axes.plot(work, closeness, "o-", label=name, linewidth=3 if name == "fast" else 1.2)
        axes.set(title=title, xlabel="Work, % of exact", xlim=(0, None))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("PSNR against exact, dB")
    panels[1].legend(loc="lower right")
    figure.savefig(path, dpi=100)


def main(folder: Path) -> None:
    exact, lines = evaluate(folder, f"exact-{SCENES}", limit=SCENES), {}
    print_head("Method", *("Work", "dB", "Worst", "Error ratio") * 2)
    for family, methods in families().items():
        for setting, method in methods.items():
            lines.setdefault(family, []).append(found := points(folder, f"{family} {setting}", method, exact))
            cells = (f"{p.work:.0%} | {p.closeness:.1f} | {p.worst:.1f} | {p.error_ratio:.3f}" for p in found)
            print_row(f"{family}, {setting}", *cells)
    print_gains(lines)
    draw_chart(lines, folder / "work-and-quality.png")
    guided = points(folder, "guidance_interval 2", Method(Reuse(guidance_interval=2)), exact)
    print("With guidance_interval=2:", ", ".join(f"{p.work:.0%} at {p.closeness:.1f} dB" for p in guided))
    for family in ("fast", "fast with regions"):
        loss = worst_loss_of_shadows(measure(folder, f"{family} 0.25", families()[family]["0.25"])[0], exact)
        print(f"{family}: shadows and reflections differ from `exact` by at most {loss:.1%}.")


if __name__ == "__main__":
    typer.run(main)
