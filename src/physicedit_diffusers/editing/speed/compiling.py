"""Compiled blocks and recorded decoding."""

import os
import shutil
import sysconfig
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from ..compat import accelerate_hook, has_cpp_compiler, mark_length_dynamic
from ..method.reasoning import Decoding
from ..qwen.encoder import Encoder
from ..qwen.residence import is_offloaded_in_parts


def compile_for_any_length(function: Callable[..., Any]) -> Callable[..., Any]:
    """Token counts are symbolic and all else is fixed, so no text length or image size compiles again."""
    compiled = torch.compile(function)

    def prepare(argument: object) -> object:
        if isinstance(argument, tuple):
            return tuple(map(prepare, argument))
        if isinstance(argument, torch.Tensor):
            # Compiled code would otherwise depend on the tensor that a slice was cut from.
            argument = argument.reshape(-1).view(argument.shape).detach()
            if argument.ndim > 2:
                mark_length_dynamic(argument)
        return argument

    return lambda *arguments: compiled(*map(prepare, arguments))


def compile_obstacle(device: torch.device) -> str | None:
    """What `torch.compile` lacks on this machine."""
    if device.type == "cpu":
        needs = {"a C++ compiler": has_cpp_compiler()}
    elif device.type == "cuda":  # Triton builds a launcher for each kernel
        compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang", "cl"]
        needs = {"Triton": bool(find_spec("triton")), "a C compiler": any(map(shutil.which, compilers))}
    else:
        return "a CPU or a CUDA GPU"
    needs["Python's header files"] = Path(sysconfig.get_path("include"), "Python.h").exists()
    return next((name for name, is_there in needs.items() if not is_there), None)


class RecordedDecoding(Decoding):
    """Replays each token's kernels as one CUDA graph, since launching them takes longer than running them."""

    def applies_to(self, encoder: Encoder) -> bool:
        """A recorded step needs plain weights that stay in place."""
        model = encoder.model
        moves = accelerate_hook(model.lm_head) or is_offloaded_in_parts(model.model)
        return not moves and not getattr(model, "is_quantized", False)

    def repeater(self, advance: Callable[[], None], device: torch.device) -> Callable[[], None]:
        """Recorded anew for each text, so it holds after offloading has moved the weights, and in any thread."""
        if device.type != "cuda":
            return advance
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
        with torch.cuda.device(device), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            advance()
        return graph.replay
