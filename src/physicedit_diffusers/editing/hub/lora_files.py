"""A LoRA as any trainer spells it, with diffusers' keys and its alphas folded in."""

import json
import re
from collections import defaultdict
from glob import escape
from os import PathLike
from typing import Any

from peft.utils.other import get_pattern_key
from torch import nn

from .checkpoint import Weights, read_metadata, read_weights
from .contents import LORA_FILE, choose_weights, read_peft_config
from .sources import locate

# Layers are matched with `_` for `.`, since kohya's trainers write them so.
WRAPPERS = re.compile(r"^(base_model_model_|(model_)?diffusion_model_|(lora_)?transformer_(?!blocks)|lora_unet_)+")
LORA_KEY = re.compile(
    r"(?P<layer>.+?)\.(?:alpha|lora[._](?P<side>A|B|down|up)(?:\.(?!weight|bias)[^.]+)?\.(?P<kind>weight|bias))"
)
SIDES = {"A": "A", "down": "A", "B": "B", "up": "B"}
OTHER_METHODS = {"dora_scale": "DoRA", "magnitude": "DoRA", "lokr_": "LoKr", "hada_": "LoHa", "oft_": "OFT"}


def read_lora(
    name: str | PathLike[str], weight_name: str | None = None, subfolder: str | None = None, **hub_options: Any
) -> tuple[Weights, dict[str, Any]]:
    """The weights, and the fields of peft's `LoraConfig` if the file's header or its directory has them."""
    source = locate(name, **hub_options)
    prefix = f"{subfolder}/" if subfolder else ""
    if weight_name is None and prefix + LORA_FILE in source.sizes:
        weight_name = LORA_FILE
    file = choose_weights(source, None if source.is_file else weight_name and prefix + weight_name)
    path = source.fetch([escape(file)]) / file
    weights, header = read_weights(path), json.loads(read_metadata(path).get("lora_adapter_metadata", "{}"))
    return weights, {key.removeprefix("transformer."): value for key, value in header.items()} or read_peft_config(
        source, file
    )


def with_diffusers_keys(weights: Weights, transformer: nn.Module, config: dict[str, Any]) -> Weights:
    """Each layer's scale, from its `alpha` tensor or else from `config`, is multiplied into its `lora_B`."""
    names = {name.replace(".", "_"): name for name, _ in transformer.named_modules()}
    layers: dict[str, Weights] = defaultdict(dict)
    for key, weight in weights.items():
        if method := next((method for mark, method in OTHER_METHODS.items() if mark in key), None):
            raise ValueError(f"This is a {method}, as its `{key}` shows. Only plain LoRAs can be loaded.")
        if not (match := LORA_KEY.fullmatch(key)):
            raise ValueError(f"`{key}` is no weight of a plain LoRA.")
        if not (name := names.get(WRAPPERS.sub("", match["layer"].replace(".", "_")))):
            raise ValueError(f"The LoRA's `{key}` matches no layer of this transformer.")
        layers[name][f"lora_{SIDES[match['side']]}.{match['kind']}" if match["side"] else "alpha"] = weight

    renamed = {}
    for name, parts in layers.items():
        alphas, down = config.get("alpha_pattern") or {}, parts.get("lora_A.weight")
        alpha = parts.pop("alpha", alphas.get(get_pattern_key(alphas, name), config.get("lora_alpha")))
        scale = (
            1 if alpha is None or down is None else float(alpha) / len(down) ** (0.5 if config.get("use_rslora") else 1)
        )
        for part in sorted(parts):  # diffusers tells the format by the first key
            is_scaled = scale != 1 and part.startswith("lora_B")
            renamed[f"transformer.{name}.{part}"] = parts[part].float() * scale if is_scaled else parts[part]
    return renamed
