"""Every private name of another library that the project uses. Each is checked when it is first needed."""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import cache, reduce
from importlib import import_module
from importlib.metadata import version
from typing import Any

import torch
from accelerate.hooks import ModelHook, add_hook_to_module
from diffusers import DiffusionPipeline
from diffusers.hooks import HookRegistry
from torch import nn

TESTED_VERSIONS = {
    "accelerate": "1.16",
    "comfy_kitchen": "0.2.44 and 0.2.45",
    "diffusers": "0.44",
    "peft": "0.22",
    "torch": "2.11 and 2.16",
    "transformers": "5.17 and 5.27",
}


class IncompatibleLibrary(ImportError):
    def __init__(self, library: str, name: str) -> None:
        super().__init__(
            f"PhysicEdit needs `{name}` of {library}, which the installed version {version(library)} lacks. It was "
            f"tested with {library} {TESTED_VERSIONS[library]}. Install that, or a newer PhysicEdit."
        )


def private(library: str, owner: object, name: str) -> Any:
    """The attribute, or dotted path of attributes, that `library` gives to `owner`."""
    try:
        return reduce(getattr, name.split("."), owner)
    except AttributeError as error:
        raise IncompatibleLibrary(library, name) from error


def imported(module: str, name: str) -> Any:
    library = module.partition(".")[0]
    try:
        return private(library, import_module(module), name)
    except ModuleNotFoundError as error:
        raise IncompatibleLibrary(library, module) from error


# Pipelines


def execution_device(pipeline: DiffusionPipeline) -> torch.device:
    return private("diffusers", pipeline, "_execution_device")


def callback_tensors(pipeline: DiffusionPipeline) -> list[str]:
    return private("diffusers", pipeline, "_callback_tensor_inputs")


def set_call_state(pipeline: DiffusionPipeline, **values: object) -> None:
    """Set what the parent's read-only properties show, such as `current_timestep`."""
    for name, value in values.items():
        setattr(pipeline, f"_{name}", value)
        if private("diffusers", pipeline, name) is not value:
            raise IncompatibleLibrary("diffusers", f"_{name}")


def loading_call(names: Iterable[str]) -> dict[str, Any] | None:
    """These variables of the `DiffusionPipeline.from_pretrained` that is running, or `None` outside one."""
    code, frame = inspect.unwrap(DiffusionPipeline.from_pretrained).__code__, inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    if frame is None:
        return None
    variables = dict(frame.f_locals)
    if missing := [name for name in names if name not in variables]:
        raise IncompatibleLibrary("diffusers", f"{missing[0]} in DiffusionPipeline.from_pretrained")
    return {name: variables[name] for name in names}


def commit_of_this_code() -> str | None:
    """diffusers puts the commit into the name of a module that it fetched from the Hub."""
    match = re.search(r"\b[0-9a-f]{40}\b", __name__)
    return match[0] if match else None


# Modules


def uncompiled[Module: nn.Module](model: Module) -> Module:
    """The model inside a `torch.compile` wrapper, or the model itself."""
    is_wrapped = isinstance(model, imported("torch._dynamo", "OptimizedModule"))
    return private("torch", model, "_orig_mod") if is_wrapped else model


def twin[Module: nn.Module](module: Module, kind: type[Module] | None = None) -> Module:
    """A module with the very same weights and hooks, whose children can be replaced without touching `module`."""
    other = object.__new__(kind or type(module))
    vars(other).update(vars(module), _modules=dict(private("torch", module, "_modules")))
    return other


def own_tensors(module: nn.Module) -> list[dict[str, torch.Tensor | None]]:
    """The tables in which a module keeps its own parameters and buffers. Quantised ones can only be swapped there."""
    return [private("torch", module, "_parameters"), private("torch", module, "_buffers")]


class LayerList(nn.Module):
    """Layers that follow `to`, but that offloading does not see, because they are no children."""

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        private("torch", nn.Module, "_apply")
        super().__init__()
        self.layers = list(layers)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> "LayerList":
        for layer in self.layers:
            layer._apply(fn)
        return super()._apply(fn, recurse)


# Offloading and caches


def accelerate_hook(module: nn.Module) -> ModelHook | None:
    _check_hook_names()
    return getattr(module, "_hf_hook", None)


def group_offloading_hook(module: nn.Module) -> Any | None:
    _check_hook_names()
    registry = getattr(module, "_diffusers_hook", None)
    return registry and registry.get_hook(imported("diffusers.hooks.group_offloading", "_GROUP_OFFLOADING"))


@cache
def _check_hook_names() -> None:
    """A missing attribute means "no hook", so a renamed one would go unnoticed."""
    probe = add_hook_to_module(nn.Identity(), ModelHook())
    HookRegistry.check_if_exists_or_initialize(probe)
    private("accelerate", probe, "_hf_hook")
    private("diffusers", probe, "_diffusers_hook")


def reset_cache(transformer: nn.Module) -> None:
    private("diffusers", transformer, "_reset_stateful_cache")()


# Attention, LoRA and compilation


def attention_options(processor: object) -> dict[str, Any]:
    """What the user chose for this processor, as arguments of `dispatch_attention_fn`."""
    return {
        "backend": private("diffusers", processor, "_attention_backend"),
        "parallel_config": private("diffusers", processor, "_parallel_config"),
    }


def attention_implementation(model: nn.Module) -> str:
    return private("transformers", model, "config._attn_implementation")


def convolution_padding(layer: nn.Conv3d) -> tuple[int, int]:
    """The (rows, columns) padding of a causal convolution of Qwen's VAE."""
    columns, _, rows, *_ = private("diffusers", layer, "_padding")
    return rows, columns


def use_lora_class(config: object, layer: type[nn.Module], lora: type[nn.Module]) -> None:
    private("peft", config, "_register_custom_module")({layer: lora})


def mark_length_dynamic(tensor: torch.Tensor) -> None:
    imported("torch._dynamo", "maybe_mark_dynamic")(tensor, 1)


def has_cpp_compiler() -> bool:
    find = imported("torch._inductor.cpp_builder", "get_cpp_compiler")
    try:
        return bool(find())
    except RuntimeError:
        return False
