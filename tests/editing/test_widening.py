"""A CPU without bfloat16 instructions multiplies in float32."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from physicedit_diffusers.editing.qwen import residence
from tests.small_models import edit, relative_error

PRODUCTS = {"addmm", "mm", "convolution", "linear", "conv2d"}


class Products(TorchDispatchMode):
    """Adds up the sizes of their results, by dtype."""

    def __init__(self):
        super().__init__()
        self.sizes = {torch.float32: 0, torch.bfloat16: 0}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function.overloadpacket.__name__ in PRODUCTS:
            self.sizes[result.dtype] += result.numel()
        return result


@pytest.mark.parametrize("preset", [None, "exact"])
def test_nearly_all_products_are_widened_and_the_result_stays(load_pipe, monkeypatch, preset):
    pipe, shares, results = load_pipe(dtype=torch.bfloat16), [], []
    if preset:
        pipe.optimize(preset, compile=False)
    for lacks in (False, True):
        monkeypatch.setattr(residence, "lacks_bfloat16", lambda lacks=lacks: lacks)
        with Products() as products:
            results.append(edit(pipe, reasoning="It drips.", output_type="pt", keep_detail=False))
        shares.append(products.sizes[torch.float32] / sum(products.sizes.values()))
    assert shares[0] < 0.05 < 0.95 < shares[1]
    assert relative_error(*results) < 0.02
