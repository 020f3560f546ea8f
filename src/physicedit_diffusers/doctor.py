"""`physicedit doctor`: the recipe for a machine, and a trial of each fast path on its GPU with the small model."""

import platform
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from textwrap import shorten

import torch

from .editing.compat import TESTED_VERSIONS
from .editing.pipeline import PhysicEditPipeline
from .editing.speed.int8 import encoder_in_int8, in_int8
from .editing.speed.offloading import Placement, place
from .fitting.anatomy import QWEN, anatomy_of
from .fitting.defaults import DEFAULT_BASE, RELEASED_CHECKPOINT
from .fitting.files import find_model
from .fitting.footprint import Work, compact_bytes
from .fitting.loading import choose_recipe
from .fitting.machine import GB, GIB, Machine
from .fitting.planner import plan, ram_needed
from .sandbox.model import load_sandbox
from .sandbox.world import series

LEAST_DECIBELS = 30  # rounding and 8 bits stay above it, and a wrong kernel falls far below
STEPS = 12


def examine(
    base: str | None,
    checkpoint: str,
    gpu_gigabytes: float | None,
    ram_gigabytes: float | None,
    weight_name: str | None = None,
) -> bool:
    """Print the findings, and return whether the machine can edit. Sizes that are given describe another machine."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("physicedit-diffusers", *TESTED_VERSIONS))
    print(f"Software: Python {platform.python_version()} on {platform.platform(terse=True)}, {libraries}")
    machine, is_this_one = Machine.detect(), gpu_gigabytes is None and ram_gigabytes is None
    if gpu_gigabytes is not None:
        machine = Machine.described(gpu_gigabytes, machine.ram / GIB)
    if ram_gigabytes is not None:
        machine = replace(machine, ram=ram_gigabytes * GIB)
    print(" ".join(filter(None, (f"Machine: {machine}.", machine.gpu_fault))))
    has_recipe = _print_recipe(machine, base, checkpoint, weight_name, is_this_one)
    if not is_this_one or machine.device.type == "cpu":
        return has_recipe
    print("Trials with the small model, against the CPU:")
    passed = [_report(name, trial) for name, trial in trials(machine.device).items()]
    return has_recipe and all(passed)


def _print_recipe(
    machine: Machine, base: str | None, checkpoint: str, weight_name: str | None, is_this_one: bool
) -> bool:
    try:
        files = find_model(base, checkpoint, weight_name)
        model = anatomy_of(files)
    except OSError as error:
        if base not in (None, DEFAULT_BASE) or checkpoint != RELEASED_CHECKPOINT:
            raise
        print(f"Model: by its known sizes, since the Hub does not give them: {shorten(str(error), 200)}")
        files, model = None, QWEN
    try:
        recipe = choose_recipe(machine, files, model, Work()) if files and is_this_one else plan(machine, model, Work())
    except ValueError as refusal:
        print(f"Recipe: none. {refusal}")
        return False
    print(f"Recipe: {recipe}.")
    download = sum(files.downloads().values()) if files and is_this_one else model.total
    needs = [f"{ram_needed(machine, model, recipe) / GB:.0f} GB of RAM", f"a download of {download / GB:.0f} GB"]
    if machine.gpu_memory is not None:
        needs.insert(0, f"{recipe.peak / GB:.1f} GB on the GPU")
    if recipe.form.is_compact and not model.is_compact:
        needs.append(f"{compact_bytes(model) / GB:.0f} GB of disk for the conversion, which is done once")
    print(f"By count it takes {', '.join(needs)}.")
    if machine.device.type == "cpu":
        print("Without a GPU, an edit at full size takes hours. Ask for it with --device cpu.")
    return True


def trials(device: torch.device) -> dict[str, Callable[[], tuple[float, list[str]]]]:
    """Each gives its closeness to the CPU's values in dB, and what this machine left out."""
    edit = partial(_try_edit, device)
    return {
        "default path": partial(edit, None),
        "exact, compiled": partial(edit, "exact", compile=True),
        "int8, compiled": partial(edit, "int8", compile=True),
        "fp8": partial(edit, "fp8"),
        "fast": partial(edit, "fast"),
        "compact, streamed": partial(edit, "int8", placement=Placement(1, 2, 1)),
        "int8 at real width": partial(_try_wide_product, device),
    }


def _report(name: str, trial: Callable[[], tuple[float, list[str]]]) -> bool:
    try:
        decibels, left_out = trial()
    except Exception as error:  # whatever a driver or a compiler raises belongs in the report
        print(f"  {name:20} FAILED: {shorten(f'{type(error).__name__}: {error}', 300)}", flush=True)
        return False
    is_right = decibels >= LEAST_DECIBELS
    notes = "".join(f"; without {feature}" for feature in left_out)
    print(f"  {name:20} {'ok' if is_right else 'WRONG'}, {decibels:.0f} dB{notes}", flush=True)
    return is_right


def _try_edit(
    device: torch.device, preset: str | None, compile: bool = False, placement: Placement | None = None
) -> tuple[float, list[str]]:
    pipeline = load_sandbox(dtype=torch.bfloat16)
    left_out = pipeline.optimize(preset, device=device, compile=compile) if preset else []
    if placement:
        pipeline.text_encoder = encoder_in_int8(pipeline.text_encoder)
        place(pipeline, placement, device)
    else:
        pipeline.to(device)
    return _decibels(_edit(pipeline), _edit_on_the_cpu(), peak=1), left_out


@cache
def _edit_on_the_cpu() -> torch.Tensor:
    return _edit(load_sandbox(dtype=torch.bfloat16))


def _edit(pipeline: PhysicEditPipeline) -> torch.Tensor:
    """The reasoning is generated, and the picture follows it, so this tries both."""
    clip, generator = next(series("doctor")), torch.Generator().manual_seed(0)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline(
        clip.frame(0),
        clip.instruction,
        num_inference_steps=STEPS,
        generator=generator,
        output_type="pt",
        keep_detail=False,
    ).images


@torch.no_grad()
def _try_wide_product(device: torch.device) -> tuple[float, list[str]]:
    """The small model's layers are too narrow for the kernels that Qwen's take, for an image and for one token."""
    generator, layer = torch.Generator().manual_seed(0), torch.nn.Linear(QWEN.width, QWEN.width)
    inputs, small = torch.randn(1, 300, QWEN.width, generator=generator), in_int8(layer, device, torch.bfloat16)
    actual = torch.cat([small(part.to(device, torch.bfloat16)) for part in inputs.split([299, 1], dim=1)], dim=1)
    expected = layer(inputs)
    return _decibels(actual, expected, peak=float(expected.std())), []


def _decibels(actual: torch.Tensor, expected: torch.Tensor, peak: float) -> float:
    return float(10 * torch.log10(peak**2 / (actual.float().cpu() - expected).square().mean().clamp_min(1e-10)))
