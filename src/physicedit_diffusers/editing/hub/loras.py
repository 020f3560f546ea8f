"""The pipeline's LoRA methods. PhysicEdit's own LoRA belongs to its queries, so it stays unless it is named."""

import warnings
from os import PathLike
from typing import Any

from diffusers import QwenImageTransformer2DModel
from diffusers.loaders import QwenImageLoraLoaderMixin

from ..compat import group_offloading_hook, uncompiled
from ..qwen.lora import LORA_NAME, active_loras, check_lora, is_at_work, lora_layers
from ..speed.fused import is_optimized, refuse_if_optimized
from .checkpoint import Weights
from .lora_files import read_lora, with_diffusers_keys
from .sources import HUB_OPTIONS

# How a transformer holds the LoRA of its checkpoint, in its attribute `checkpoint_lora`.
AS_LAYERS, IN_WEIGHTS = "as layers", "in the weights"


class PhysicEditLoraMixin(QwenImageLoraLoaderMixin):
    """Stands before `QwenImageEditPlusPipeline` among the pipeline's bases."""

    transformer: QwenImageTransformer2DModel

    def load_lora_weights(
        self,
        pretrained_model_name_or_path_or_dict: str | PathLike[str] | Weights,
        adapter_name: str | None = None,
        hotswap: bool = False,
        **kwargs: Any,
    ) -> None:
        """As in diffusers, but a LoRA that does not fit is an error, and those already active stay active."""
        transformer, given = self._lora_holder(), pretrained_model_name_or_path_or_dict
        refuse_if_on_disk(transformer)
        options = {
            name: kwargs[name] for name in (*HUB_OPTIONS, "revision", "weight_name", "subfolder") if name in kwargs
        }
        weights, config = (given, {}) if isinstance(given, dict) else read_lora(given, **options)
        weights = with_diffusers_keys(weights, transformer, config)
        check_lora(weights, transformer)

        active, known = active_loras(transformer), set(getattr(transformer, "peft_config", ()))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Already found a `peft_config`")  # a second LoRA is meant
            self.load_lora_into_transformer(weights, transformer, adapter_name, self, True, hotswap)
        for name in transformer.peft_config.keys() - known:
            transformer.set_adapter([*active, name])
            _keep_precision(transformer, name, weights)
            if any(layer.merged for layer in lora_layers(transformer).values()):
                self.fuse_lora()

    def set_adapters(self, adapter_names: list[str] | str, adapter_weights: Any = None) -> None:
        """As in diffusers. `physicedit` keeps its weight unless it is among the names."""
        transformer = self._lora_holder()
        stays = [name for name in active_loras(transformer) if name == LORA_NAME]
        super().set_adapters(adapter_names, adapter_weights)
        transformer.set_adapter(list(dict.fromkeys(stays + active_loras(transformer))))

    def fuse_lora(
        self,
        components: list[str] | None = None,
        lora_scale: float = 1.0,
        safe_fusing: bool = False,
        adapter_names: list[str] | None = None,
    ) -> None:
        """Fuses every active LoRA, since peft would silence the others. `lora_scale` is for those that are named."""
        transformer = self._lora_holder()
        active = active_loras(transformer)
        if unknown := set(adapter_names or ()) - set(getattr(transformer, "peft_config", ())):
            raise ValueError(f"No LoRA is named {min(unknown)!r}.")
        for layer in lora_layers(transformer).values():
            for name in set(adapter_names or active) & set(layer.scaling) - set(layer.merged_adapters):
                layer.scaling[name] *= lora_scale
        names = list(dict.fromkeys(active + (adapter_names or [])))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Already following adapters|All adapters are already merged")
            super().fuse_lora(components or ["transformer"], safe_fusing=safe_fusing, adapter_names=names)

    def unfuse_lora(self, *args: Any, **kwargs: Any) -> None:
        self._lora_holder()
        super().unfuse_lora(*args, **kwargs)

    def unload_lora_weights(self) -> None:
        """Removes further LoRAs. What has been fused stays in the weights, as in diffusers."""
        transformer = self._lora_holder()
        own = [layer for layer in lora_layers(transformer).values() if LORA_NAME in layer.r]
        if own and not any(layer.merged for layer in own):
            self.delete_adapters([name for name in transformer.peft_config if name != LORA_NAME])
            transformer.set_adapter(LORA_NAME)
            return
        if own and is_at_work(LORA_NAME, transformer):
            transformer.checkpoint_lora = IN_WEIGHTS
        transformer.unload_lora()

    def _lora_holder(self) -> QwenImageTransformer2DModel:
        refuse_if_optimized(self.transformer)
        return uncompiled(self.transformer)

    def _replace_checkpoint_lora(self, weights: Weights) -> None:
        transformer = self._lora_holder()
        refuse_if_on_disk(transformer)
        if lora_is_in_weights(transformer) or any(layer.merged for layer in lora_layers(transformer).values()):
            raise ValueError("A LoRA is fused into this transformer. Call `unfuse_lora`, or load the pipeline again.")
        if LORA_NAME in getattr(transformer, "peft_config", {}):
            self.delete_adapters(LORA_NAME)
        if weights:
            self.load_lora_weights(weights, adapter_name=LORA_NAME)
        transformer.checkpoint_lora = AS_LAYERS if weights else None


def lora_is_in_weights(transformer: QwenImageTransformer2DModel) -> bool:
    return getattr(transformer, "checkpoint_lora", None) == IN_WEIGHTS


def refuse_half_a_model(transformer: QwenImageTransformer2DModel) -> None:
    """The queries mean nothing to a transformer without the LoRA that was trained with them."""
    needs_layers = not is_optimized(transformer) and getattr(transformer, "checkpoint_lora", None) == AS_LAYERS
    if needs_layers and not is_at_work(LORA_NAME, transformer):
        raise ValueError(
            "PhysicEdit's LoRA is deleted or turned off, and its queries need it. Call `enable_lora` or "
            "`load_physicedit`, or edit with the plain base by passing `transition_queries=False`."
        )


def refuse_if_on_disk(transformer: QwenImageTransformer2DModel) -> None:
    """The files that offloading has written would never get the new layers."""
    hooks, device_map = map(group_offloading_hook, transformer.modules()), getattr(transformer, "hf_device_map", None)
    if any(hook and hook.config.offload_to_disk_path for hook in hooks) or "disk" in (device_map or {}).values():
        raise ValueError("This transformer is offloaded to disk. Load the checkpoint and any LoRA before offloading.")


def _keep_precision(transformer: QwenImageTransformer2DModel, adapter: str, weights: Weights) -> None:
    """peft gives a LoRA its layer's dtype, which for a quantised layer is one to store in and not to compute in."""
    dtype = transformer.dtype
    for name, parameter in transformer.named_parameters(prefix="transformer"):
        stored = weights.get(name.replace(f".{adapter}.", "."))
        if stored is not None and parameter.dtype != dtype:
            parameter.data = stored.to(parameter.device, dtype)
