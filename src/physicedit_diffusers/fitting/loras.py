"""Further LoRAs on a loaded pipeline, the compact model's included."""

import math
from collections.abc import Sequence

import torch
from diffusers import QwenImageTransformer2DModel
from torch import nn
from torch.nn import functional

from ..editing.hub.contents import BASE_COMPONENTS
from ..editing.pipeline import PhysicEditPipeline
from ..editing.qwen.lora import extract_lora
from ..editing.speed.fused import FusedTransformer, fuse, is_optimized
from ..editing.speed.products import SideBySide
from .lora_names import Lora

LIGHTNING_SCHEDULE = {"base_shift": math.log(3), "max_shift": math.log(3), "shift_terminal": None}


class BesideLora(nn.Module):
    """A LoRA that stays beside its layer: merged into 8-bit weights, most of it would be rounded away."""

    def __init__(self, layer: nn.Module, down: torch.Tensor, up: torch.Tensor) -> None:
        super().__init__()
        self.layer, self.down, self.up = layer, nn.Parameter(down, False), nn.Parameter(up, False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layer(x) + functional.linear(functional.linear(x, self.down), self.up)


def add_loras(pipeline: PhysicEditPipeline, loras: Sequence[Lora]) -> None:
    if not loras:
        return
    if is_optimized(pipeline.transformer):
        _add_beside(pipeline.transformer, loras)
        return
    names = [f"further_{number}" for number in range(len(loras))]
    for name, lora in zip(names, loras, strict=True):
        try:
            pipeline.load_lora_weights(lora.fetch(), name)
        except ValueError as error:
            raise ValueError(f"{lora.file}: {error}") from error
    pipeline.set_adapters(names, [lora.weight for lora in loras])


def use_lightning_schedule(pipeline: PhysicEditPipeline) -> None:
    pipeline.scheduler = type(pipeline.scheduler).from_config(pipeline.scheduler.config, **LIGHTNING_SCHEDULE)


def _add_beside(transformer: FusedTransformer, loras: Sequence[Lora]) -> None:
    """The LoRAs are loaded as usual into a stock transformer without weights, whose layers tell where each belongs."""
    stock, dtype = _without_weights(transformer), transformer.dtype
    names = {layer: name for name, layer in stock.named_modules(prefix="transformer")}
    shell = fuse(stock)
    parts: dict[str, object] = dict.fromkeys([*BASE_COMPONENTS, "transition_adapter"]) | {"transformer": stock}
    add_loras(PhysicEditPipeline(**parts), loras)  # type: ignore[arg-type]
    weights = extract_lora(stock)
    if any(key.startswith("transformer.time_text_embed") for key in weights):
        raise ValueError("A LoRA of the time embedding does not fit the compact model. Use `--speed exact`.")

    def factors(layer: nn.Module) -> tuple[torch.Tensor, torch.Tensor]:
        """Of rank 0 for a layer that no LoRA changes."""
        if isinstance(layer, SideBySide):
            downs, ups = zip(*map(factors, layer), strict=True)
            return torch.cat(downs), torch.block_diag(*ups)
        outputs, inputs = layer.get_parameter("weight").shape
        down = weights.get(f"{names[layer]}.lora_A.weight", torch.zeros(0, inputs))
        return down.float(), weights.get(f"{names[layer]}.lora_B.weight", torch.zeros(outputs, 0)).float()

    for name, layer in shell.named_modules():
        if isinstance(layer, SideBySide) or (isinstance(layer, nn.Linear) and ".qkv." not in name):
            down, up = factors(layer)
            if len(down):
                transformer.set_submodule(
                    name, BesideLora(transformer.get_submodule(name), down.to(dtype), up.to(dtype))
                )
    modulation = transformer.modulation
    assert modulation.basis is not None
    for place, (down, up) in enumerate(map(factors, shell.modulation.layers)):
        if len(down):
            in_basis = down @ modulation.basis.weight.float().T
            modulation.layers[place] = BesideLora(modulation.layers[place], in_basis.to(dtype), up.to(dtype))


def _without_weights(transformer: FusedTransformer) -> QwenImageTransformer2DModel:
    """Each weight is one zero that repeats. On the meta device, peft would drop the LoRAs' values too."""
    with torch.device("meta"):
        stock = QwenImageTransformer2DModel.from_config(transformer.config)
    zeros = {key: torch.zeros(()).expand(weight.shape) for key, weight in stock.state_dict().items()}
    stock.load_state_dict(zeros, assign=True)
    return stock
