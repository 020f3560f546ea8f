"""Products of bfloat16 numbers on a CPU that has no instructions for them, where float32 is many times faster."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

PRODUCTS = (functional.linear, functional.conv2d, torch.matmul)
FEWEST_ROWS = 16  # for fewer, widening the weights takes longer than the product


def lacks_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return capabilities["architecture"] == "x86_64" and not capabilities["avx512_bf16"]


class Widening(TorchFunctionMode):
    """Each product is computed in float32 and rounded again, so the weights keep their size."""

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function not in PRODUCTS or kwargs or not _is_worth_widening(*args[:2]):
            return function(*args, **kwargs or {})
        return function(*(each.float() if isinstance(each, torch.Tensor) else each for each in args)).bfloat16()


def _is_worth_widening(x: torch.Tensor, weight: torch.Tensor) -> bool:
    is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter)  # a quantised one has its own product
    return is_plain and x.dtype == weight.dtype == torch.bfloat16 and x.numel() >= FEWEST_ROWS * x.shape[-1]
