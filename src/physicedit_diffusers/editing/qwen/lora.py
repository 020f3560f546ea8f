"""LoRA layers on the transformer: checking, listing and extracting them."""

from collections.abc import Mapping

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import nn

from .layers import rewritten

LORA_NAME = "physicedit"
# The layers of each block that the authors adapt.
LORA_MODULES = (
    *(f"attn.{name}" for name in ("to_q", "to_k", "to_v", "to_out.0")),
    *(f"attn.{name}" for name in ("add_q_proj", "add_k_proj", "add_v_proj", "to_add_out")),
    *("img_mlp.net.2", "txt_mlp.net.2", "img_mod.1", "txt_mod.1"),
)


def lora_layers(transformer: nn.Module) -> dict[str, BaseTunerLayer]:
    return {name: layer for name, layer in transformer.named_modules() if isinstance(layer, BaseTunerLayer)}


def active_loras(transformer: nn.Module) -> list[str]:
    layers = lora_layers(transformer).values()
    return list(dict.fromkeys(name for layer in layers for name in layer.active_adapters if name in layer.r))


def is_at_work(name: str, transformer: nn.Module) -> bool:
    """Whether the LoRA acts in all of its layers. peft skips the unmerged ones in a layer that has merged another."""
    layers = [layer for layer in lora_layers(transformer).values() if name in layer.r]
    return bool(layers) and all(
        not layer.disable_adapters and name in (layer.merged_adapters or layer.active_adapters) for layer in layers
    )


def check_lora(weights: Mapping[str, torch.Tensor], transformer: nn.Module) -> None:
    """Raise unless every weight, keyed as `transformer.<layer>.lora_A.weight`, has its layer and its partner."""
    if not weights:
        raise ValueError("The LoRA holds no weights for the transformer.")
    layers: dict[str, nn.Linear] = dict(transformer.named_modules(prefix="transformer"))
    for name in dict.fromkeys(key.partition(".lora_")[0] for key in weights):
        if (layer := layers.get(name)) is None or not hasattr(layer, "in_features"):
            raise ValueError(f"The LoRA's `{name}` matches no layer of this transformer.")
        down, up = f"{name}.lora_A.weight", f"{name}.lora_B.weight"
        if missing := [key for key in (down, up) if key not in weights]:
            raise ValueError(f"The LoRA lacks `{missing[0]}`.")
        rank = len(weights[down])
        for key, shape in ((down, (rank, layer.in_features)), (up, (layer.out_features, rank))):
            if weights[key].shape != shape:
                raise ValueError(f"The LoRA's `{key}` has shape {tuple(weights[key].shape)}; this base needs {shape}.")


def extract_lora(transformer: nn.Module, with_merged: bool = False) -> dict[str, torch.Tensor]:
    """All that the active LoRAs add, as one LoRA of scale 1, which every loader reads alike."""
    weights = {}
    for name, layer in lora_layers(transformer).items():
        if layer.disable_adapters or (layer.merged and not with_merged):
            continue
        if not hasattr(layer, "lora_A") or layer.lora_variant or any(layer.lora_bias.values()):
            raise ValueError(f"`{name}` has an adapter that is not a plain LoRA. Fuse it, and save the base too.")
        if active := [each for each in layer.merged_adapters or layer.active_adapters if each in layer.lora_A]:
            down = [layer.lora_A[adapter].weight for adapter in active]
            up = [layer.lora_B[adapter].weight * layer.scaling[adapter] for adapter in active]
            weights[f"transformer.{name}.lora_A.weight"] = torch.cat(down).detach()
            weights[f"transformer.{name}.lora_B.weight"] = torch.cat(up, dim=1).detach()
    return weights


def without_lora_layers(transformer: nn.Module) -> nn.Module:
    """A view of the transformer with its own layers and key names."""
    return rewritten(transformer, lambda layer: layer.get_base_layer() if isinstance(layer, BaseTunerLayer) else None)
