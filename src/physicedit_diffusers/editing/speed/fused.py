"""The transformer that `optimize` puts in the stock one's place: fused blocks, and modulation computed once an edit."""

from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import NoReturn

import torch
from diffusers import QwenImageTransformer2DModel
from torch import nn

from ..qwen.layers import rewritten
from ..qwen.rotary import as_rotary
from ..qwen.transformer import Denoiser, Setting
from .blocks import Branch, FusedBlock
from .memory import Memory
from .modulation import Modulation
from .products import is_product, kept
from .reuse import Pass, Reuse, reusing_denoiser

ONE_WAY = (
    "This transformer has been merged and rewritten for good, by `optimize` or as a compact model. Its LoRAs can no "
    "longer change, and it can be neither saved nor given a cache. Do that on a pipeline that is not optimised."
)


@dataclass
class EditState:
    setting: Setting
    modulation: torch.Tensor | None = None  # (steps, blocks, 2, 6, width), and a last row for time 0


class FusedTransformer(QwenImageTransformer2DModel):
    """It holds no state of an edit."""

    modulation: Modulation
    products = "own"  # the base's layers beside their LoRAs; or `merged`, `int8` or `fp8`

    def denoiser(self, setting: Setting, reuse: Reuse) -> Denoiser:
        return reusing_denoiser(reuse, setting, partial(self.__call__, state=EditState(setting)))

    def forward(
        self, latents: torch.Tensor, conditions: list[torch.Tensor], step: int, plan: Pass, state: EditState
    ) -> list[torch.Tensor]:
        """Each guidance branch's (batch, tokens, channels) velocity of the target's computed tokens."""
        times = nn.functional.pad(state.setting.model_time(latents.dtype).to(latents.device), (0, 1))
        time = self.time_text_embed(times, latents)
        if state.modulation is None:
            state.modulation = self.modulation(time)
        # Qwen-Image-Edit-2511 modulates the source apart, as what it is: an image without noise.
        modulation = torch.cat([state.modulation[step], state.modulation[-1, :, 1:]], dim=1)
        tokens = plan.region.tokens if plan.region else slice(None)
        targets = len(plan.region.targets) if plan.region else latents.shape[1]
        images = self.img_in(torch.cat([latents, state.setting.source_latents.to(latents)], dim=1)[:, tokens])
        cuts = [targets] if self.config.zero_cond_t else []

        def branch(condition: torch.Tensor, memory: Memory | None) -> Branch:
            of_images, of_text = self.pos_embed([state.setting.grids], latents.device, condition.shape[1])
            states = [self.txt_in(self.txt_norm(condition)), *images.tensor_split(cuts, dim=1)]
            rotaries = list(map(as_rotary, (of_text, *of_images[tokens].tensor_split(cuts))))
            return Branch(states, rotaries, targets, memory, recall=plan.region is not None)

        branches = list(map(branch, conditions, plan.memories or repeat(None)))
        for block, block_modulation in zip(self.transformer_blocks, modulation, strict=True):
            block(branches, block_modulation)
        return [self.proj_out(self.norm_out(branch.states[0], time[step, None])) for branch in branches]

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise ValueError(ONE_WAY)

    add_adapter = load_lora_adapter = set_adapters = delete_adapters = _refuse
    enable_lora = disable_lora = unload_lora = fuse_lora = unfuse_lora = _refuse
    enable_cache = set_attention_backend = save_pretrained = _refuse


def fuse(transformer: QwenImageTransformer2DModel) -> FusedTransformer:
    """A new transformer on the same weights, whose layers can be replaced while `transformer` stays as it is."""
    with torch.device("meta"):
        fused = FusedTransformer.from_config(transformer.config)
    blocks = list(transformer.transformer_blocks)
    if is_optimized(transformer):
        fused.modulation = Modulation(transformer.modulation.layers, transformer.modulation.basis)
        fused.products = transformer.products
    else:
        fused.modulation = Modulation([kept(part[1]) for block in blocks for part in (block.txt_mod, block.img_mod)])
        blocks = [FusedBlock(block, index, is_last=block is blocks[-1]) for index, block in enumerate(blocks)]
    fused.transformer_blocks = nn.ModuleList(blocks)
    for name, child in transformer.named_children():
        if name not in ("transformer_blocks", "modulation"):
            fused.add_module(name, rewritten(child, lambda layer: kept(layer) if is_product(layer) else None))
    return fused.eval()


def is_optimized(transformer: QwenImageTransformer2DModel | None) -> bool:
    # Not `isinstance`: loading the Hub code a second time makes new classes.
    return hasattr(transformer, "modulation")


def refuse_if_optimized(transformer: QwenImageTransformer2DModel | None) -> None:
    if is_optimized(transformer):
        raise ValueError(ONE_WAY)
