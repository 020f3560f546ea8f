"""A transformer that people keep as one file: a GGUF, or ComfyUI's safetensors."""

import json
from importlib.util import find_spec
from pathlib import Path

import torch
from diffusers import ComfyQuantizationConfig, GGUFQuantizationConfig, QwenImageTransformer2DModel

from ..compat import imported
from .checkpoint import Weights, read_metadata, read_weights

COMFY_PREFIX = "model.diffusion_model."
MARK_OF_2511 = "__index_timestep_zero__"


def read_transformer_file(path: Path, config_folder: Path, dtype: torch.dtype) -> QwenImageTransformer2DModel:
    """`config_folder` is that of the base whose transformer the file stands for."""
    weights, quantization = _read_gguf(path, dtype) if path.suffix.lower() == ".gguf" else _read_comfy(path, dtype)
    weights = {key.removeprefix(COMFY_PREFIX): weight for key, weight in weights.items()}
    changes = {} if weights.pop(MARK_OF_2511, None) is None else {"zero_cond_t": True}
    with torch.device("meta"):
        shell = QwenImageTransformer2DModel.from_config(QwenImageTransformer2DModel.load_config(config_folder))
    if missing := shell.state_dict().keys() - weights.keys():
        raise ValueError(f"{path} is no Qwen-Image-Edit transformer: it lacks `{min(missing)}`.")
    return QwenImageTransformer2DModel.from_single_file(
        weights, config=str(config_folder), quantization_config=quantization, dtype=dtype, **changes
    )


def _read_gguf(path: Path, dtype: torch.dtype) -> tuple[Weights, GGUFQuantizationConfig]:
    if not find_spec("gguf"):
        raise ModuleNotFoundError("A GGUF file needs the `gguf` package: pip install gguf", name="gguf")
    try:
        weights = imported("diffusers.models.model_loading_utils", "load_gguf_checkpoint")(str(path))
    except (ValueError, IndexError) as error:
        raise ValueError(f"{path} is cut short, damaged or no GGUF file ({error}). Fetch it again.") from error
    # diffusers dequantises only the matrices of linear layers.
    dequantize = imported("diffusers.quantizers.gguf.utils", "dequantize_gguf_tensor")
    weights = {key: dequantize(weight) if weight.ndim == 1 else weight for key, weight in weights.items()}
    return weights, GGUFQuantizationConfig(compute_dtype=dtype)


def _read_comfy(path: Path, dtype: torch.dtype) -> tuple[Weights, ComfyQuantizationConfig | None]:
    weights = read_weights(path)
    for layer, marker in json.loads(read_metadata(path).get("_quantization_metadata", "{}")).get("layers", {}).items():
        weights[f"{layer}.comfy_quant"] = torch.tensor(list(json.dumps(marker).encode()), dtype=torch.uint8)
    if any(key.endswith(".comfy_quant") for key in weights):
        return weights, ComfyQuantizationConfig(compute_dtype=dtype)
    if any(weight.element_size() == 1 for weight in weights.values()):
        raise ValueError(
            f"{path} has 8-bit weights in an older form that does not say how to read them. "
            "Take ComfyUI's `fp8mixed` or `int8_convrot` file, or a GGUF."
        )
    return weights, None
