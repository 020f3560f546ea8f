"""The recipe for a model on a machine: the unchanged model where it fits, and otherwise the compact one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

import torch

from ..editing.speed.offloading import Placement
from ..editing.speed.presets import products_for
from .anatomy import Anatomy
from .footprint import Footprint, Form, Work, footprint
from .machine import GB, Machine

USABLE_GPU_SHARE = 0.95  # the rest is for fragmentation and the libraries' workspaces
USABLE_RAM_SHARE = 0.9
PROCESS_BYTES = 3 * GB  # Python, torch and a large photo


class Movement(IntEnum):
    """How often weights come to the GPU."""

    NEVER = 0
    EACH_EDIT = 1
    EACH_STEP = 2


@dataclass(frozen=True)
class Recipe:
    form: Form
    footprint: Footprint
    placement: Placement | None  # None keeps everything on the device
    loads_on_device: bool = False  # the original fits there, so it is converted there

    @property
    def peak(self) -> float:
        return self.footprint.peak(self.placement)

    @property
    def movement(self) -> Movement:
        if self.placement is None:
            return Movement.NEVER
        streams = self.placement.streamed_blocks or self.placement.streamed_layers
        return Movement.EACH_STEP if streams else Movement.EACH_EDIT

    def __str__(self) -> str:
        form, placement = self.form, self.placement
        if form.is_compact:
            model = "the compact 8-bit model"
        elif form.products in ("int8", "fp8"):
            model = f"the model with {form.products} products"
        elif form.quantises_encoder:
            model = "the model with its encoder in int8"
        else:
            model = f"the unchanged model in {str(form.dtype).removeprefix('torch.')}"
        if placement is None:
            return model
        if not placement.streamed_blocks:
            return f"{model}; the encoder and the transformer take turns"
        moved = f"{self.footprint.streamed(placement) / GB:.1f} GB"
        return f"{model}; {placement.streamed_blocks} of {self.footprint.blocks} blocks ({moved}) stream at each step"


def plan(machine: Machine, model: Anatomy, work: Work, may_convert: bool = True) -> Recipe:
    """The first recipe that fits, or an error that says what would."""
    forms = [
        (form, allowed)
        for form, allowed in _forms(machine, model, work.speed)
        if may_convert or model.is_compact or not form.is_compact
    ]
    for form, allowed in forms:
        recipe = _recipe(machine, model, form, work)
        if recipe.movement <= allowed and _fits(machine, model, recipe):
            return recipe
    least = min((_recipe(machine, model, form, work) for form, _ in forms), key=lambda r: r.footprint.weights)
    raise ValueError(f"The model does not fit {machine}. {_advice(machine, model, least, work)}")


def _forms(machine: Machine, model: Anatomy, speed: str | None) -> Iterator[tuple[Form, Movement]]:
    """From the most to the least wanted, each with the movement that is worth bearing for it."""
    is_quantised = model.has_quantised_transformer
    has_room = machine.device.type == "cpu" and machine.ram >= 3.3 * model.total
    dtype = torch.float32 if has_room and not is_quantised else torch.bfloat16
    compact = Form(dtype if model.is_compact else torch.bfloat16, "int8", is_compact=True)
    if model.is_compact:
        if speed == "exact":
            raise ValueError("A compact model is in 8 bits, so it cannot take `exact`. Use `int8`.")
        yield compact, Movement.EACH_STEP
        return
    if speed is None:
        yield Form(dtype), Movement.EACH_EDIT
    if is_quantised:  # fused, so that both guidance branches share each block's visit
        yield Form(dtype, "own"), Movement.EACH_EDIT
        yield Form(dtype, "own", quantises_encoder=not model.has_quantised_encoder), Movement.EACH_STEP
        return
    form = Form(dtype, products_for(speed or "exact", machine.device, dtype)[0])
    if speed != "exact":
        # 8-bit products that do not stay on the GPU are better kept on disk than made again at each start.
        yield form, Movement.EACH_EDIT if form.products == "merged" else Movement.NEVER
        yield compact, Movement.EACH_STEP
    yield form, Movement.EACH_STEP


def _recipe(machine: Machine, model: Anatomy, form: Form, work: Work) -> Recipe:
    needs = footprint(model, form, work)
    if machine.gpu_memory is None:
        return Recipe(form, needs, None)
    room = _gpu_room(machine)
    if needs.peak(None) > room:
        return Recipe(form, needs, needs.spread(room))
    original = footprint(model, Form(form.dtype), work)
    return Recipe(form, needs, None, loads_on_device=original.peak(None) <= room)


def _fits(machine: Machine, model: Anatomy, recipe: Recipe) -> bool:
    fits_device = machine.gpu_memory is None or recipe.peak <= _gpu_room(machine)
    return fits_device and ram_needed(machine, model, recipe) <= USABLE_RAM_SHARE * machine.ram


def ram_needed(machine: Machine, model: Anatomy, recipe: Recipe) -> float:
    """Mapped files cost nothing, but what is read at each step must stay cached, or the disk would set the pace."""
    needs = recipe.footprint
    own = min(PROCESS_BYTES, model.total) + (0 if recipe.loads_on_device else needs.made_on_loading)
    if machine.device.type == "mps":  # its GPU's memory is the RAM, and its steps are slower than its disk
        return own + recipe.peak
    if machine.gpu_memory is None:
        own += max(needs.encoding, needs.denoising, needs.decoding)
        read = max(needs.block * needs.blocks, needs.encoder)
    else:
        read = needs.streamed(recipe.placement)
    return machine.processes * own + (0 if needs.made_on_loading >= read else read)


def _gpu_room(machine: Machine) -> float:
    room = USABLE_GPU_SHARE * (machine.gpu_memory or 0)
    return min(room, USABLE_RAM_SHARE * machine.ram - PROCESS_BYTES) if machine.device.type == "mps" else room


def _advice(machine: Machine, model: Anatomy, least: Recipe, work: Work) -> str:
    if machine.gpu_memory is not None and least.peak > _gpu_room(machine):
        smallest = replace(least, placement=least.footprint.spread(0))
        need = f"{smallest.peak / USABLE_GPU_SHARE / GB:.1f} GB free on the GPU"
    else:
        need = f"{ram_needed(machine, model, least) / USABLE_RAM_SHARE / GB:.0f} GB of RAM"
    return f"It needs {need}." + (" Without `--speed exact` it needs less." if work.speed == "exact" else "")
