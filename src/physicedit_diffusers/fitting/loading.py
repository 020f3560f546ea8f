"""Loading the pipeline by the recipe for this machine. `edit`, `app` and `eval` all come here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import diffusers
import torch
import transformers

from .. import terminal
from ..editing.hub.locating import read_checkpoint
from ..editing.pipeline import PhysicEditPipeline
from ..editing.speed.int8 import encoder_in_int8
from ..editing.speed.offloading import place
from .anatomy import Anatomy, anatomy_of
from .compacting import conversion_disk_lack, convert_once, describe_conversion
from .files import ModelFiles, find_model
from .footprint import Work
from .lora_names import Lora
from .loras import add_loras
from .machine import GB, Machine, disk_lack
from .planner import Recipe, plan

LARGE = 2 * GB  # a model past this takes hours for an edit on a CPU
# Each form, and the class of layer or weight that shows it.
QUANTISED_FORMS = {
    "int8": "Int8Linear",
    "fp8": "Float8Tensor",
    "4-bit bitsandbytes": "Linear4bit",
    "8-bit bitsandbytes": "Linear8bitLt",
    "GGUF": "GGUFLinear",
    "ComfyUI": "ComfyLinear",
}


def load_pipeline(
    base: str | None,
    checkpoint: str | None,
    work: Work | None = None,
    device: str | torch.device | None = None,
    say: Callable[[str], None] = terminal.say,
    weight_name: str | None = None,
    loras: Sequence[Lora] = (),
) -> PhysicEditPipeline:
    """The pipeline, ready to edit. With no checkpoint it is the plain base. Every refusal comes before any weights."""
    machine, files = Machine.detect(device), find_model(base, checkpoint, weight_name)
    model, work = anatomy_of(files), replace(work or Work(), lora_bytes=sum(lora.size for lora in loras))
    recipe = choose_recipe(machine, files, model, work)
    needs_conversion = recipe.form.is_compact and not (files.is_compact or files.compact_folder().exists())
    if machine.device.type == "cpu" and not device and model.total > LARGE:
        must_prepare = needs_conversion or (_uses_own_files(files, recipe) and any(files.downloads().values()))
        if machine.gpu_fault or must_prepare:
            cause = machine.gpu_fault or "There is no GPU."
            raise ValueError(f"{cause} To edit on the CPU, which takes hours at full size, pass --device cpu.")
    say(" ".join(filter(None, (machine.gpu_fault, f"Editing on {machine} with {recipe}."))))

    if not _uses_own_files(files, recipe):
        folder = files.compact_folder()
        if needs_conversion:
            say(f"The unchanged model is too large here, so it is converted once and kept in {folder}.")
            convert_once(files, folder, machine.device)
            say(f"The compact model has {describe_conversion(folder)}")
        files = find_model(None, str(folder))
    return load_by_recipe(files, recipe, machine.device, work.speed, loras)


def choose_recipe(machine: Machine, files: ModelFiles, model: Anatomy, work: Work) -> Recipe:
    """`plan`, held to what the disks can take."""
    recipe = plan(machine, model, work, may_convert=files.checkpoint is not None)
    if _uses_own_files(files, recipe):
        lack = disk_lack(files.downloads())
    elif files.compact_folder().exists():
        lack = None
    elif (lack := conversion_disk_lack(files, model, files.compact_folder())) and not disk_lack(files.downloads()):
        try:
            return plan(machine, model, work, may_convert=False)
        except ValueError:
            pass  # more disk is the smaller wish
    if lack:
        raise ValueError(f"The model needs {lack}. Free some, or set HF_HOME to a folder on another disk.")
    return recipe


def load_by_recipe(
    files: ModelFiles, recipe: Recipe, device: torch.device, speed: str | None, loras: Sequence[Lora] = ()
) -> PhysicEditPipeline:
    """Weights stay mapped from their files until they are converted or moved."""
    form, options = recipe.form, {}
    # The small download fails first. A compact model is its own checkpoint.
    checkpoint = (
        read_checkpoint(files.checkpoint, files.weight_name) if files.checkpoint and not files.is_compact else None
    )
    if files.transformer_file:
        options["transformer"] = files.transformer_file.name
    elif anatomy_of(files).has_quantised_transformer:  # or bitsandbytes would load all of it on the first GPU
        options["device_map"] = "cpu"
    with _without_loading_bars():
        pipeline = PhysicEditPipeline.from_pretrained(files.base, dtype=form.dtype, **options)
    pipeline.hf_device_map = None  # with one, diffusers would refuse to move the pipeline
    if checkpoint:
        pipeline.load_physicedit(checkpoint)
    add_loras(pipeline, loras)
    if form.quantises_encoder:
        pipeline.text_encoder = encoder_in_int8(pipeline.text_encoder)
    if recipe.loads_on_device:
        pipeline.to(device)
    if speed or form.products in ("own", "merged"):
        pipeline.optimize(speed or "exact", device=device, compile=bool(speed))
    if recipe.placement:
        place(pipeline, recipe.placement, device)
    else:
        pipeline.to(device)
    return pipeline


def form_of(pipeline: PhysicEditPipeline) -> str:
    """What decides a pipeline's results beside its weights, as results and runs record it."""
    parts = [str(pipeline.transformer.dtype).removeprefix("torch.")]
    for name, model in (("transformer", pipeline.transformer), ("encoder", pipeline.text_encoder)):
        layers = {type(weight).__name__ for weight in model.parameters()} | {type(m).__name__ for m in model.modules()}
        parts += [f"{form} {name}" for form, mark in QUANTISED_FORMS.items() if mark in layers]
    return ", ".join(parts)


@contextmanager
def _without_loading_bars() -> Iterator[None]:
    """Mapping files takes seconds. Downloads keep their bars."""
    with ExitStack() as afterwards:
        if diffusers.logging.is_progress_bar_enabled():
            afterwards.callback(diffusers.logging.enable_progress_bar)
        diffusers.logging.disable_progress_bar()
        hook = transformers.logging.set_tqdm_hook(lambda bar, given, named: bar(*given, **named | {"disable": True}))
        afterwards.callback(transformers.logging.set_tqdm_hook, hook)
        yield


def _uses_own_files(files: ModelFiles, recipe: Recipe) -> bool:
    """Rather than the compact model that the commands keep for them."""
    return files.is_compact or not recipe.form.is_compact
