"""diffusers' joint attention with the same result, fewer kernels, and a rotation that `torch.compile` can fuse."""

import torch
from diffusers.models.attention_dispatch import dispatch_attention_fn
from diffusers.models.attention_processor import Attention
from diffusers.models.normalization import RMSNorm
from diffusers.models.transformers.transformer_qwenimage import QwenDoubleStreamAttnProcessor2_0
from torch import nn
from torch.nn import functional

from ..editing.compat import attention_options
from ..editing.qwen.rotary import as_rotary, rotate


class JointAttention(QwenDoubleStreamAttnProcessor2_0):
    def __call__(
        self,
        attn: Attention,
        hidden_states: torch.Tensor,
        encoder_hidden_states: torch.Tensor,
        encoder_hidden_states_mask: torch.Tensor | None = None,
        attention_mask: None = None,
        image_rotary_emb: tuple[torch.Tensor, ...] = (),
    ) -> tuple[torch.Tensor, torch.Tensor]:
        text, image = encoder_hidden_states, hidden_states

        def heads(tokens: torch.Tensor, projection: nn.Module, norm: RMSNorm | None = None) -> torch.Tensor:
            x = projection(tokens).unflatten(-1, (attn.heads, -1))
            return x if norm is None else functional.rms_norm(x, norm.dim, norm.weight.to(x.dtype), norm.eps)

        query = torch.cat([heads(text, attn.add_q_proj, attn.norm_added_q), heads(image, attn.to_q, attn.norm_q)], 1)
        key = torch.cat([heads(text, attn.add_k_proj, attn.norm_added_k), heads(image, attn.to_k, attn.norm_k)], 1)
        value = torch.cat([heads(text, attn.add_v_proj), heads(image, attn.to_v)], 1)
        rotary = torch.cat([as_rotary(angles) for angles in reversed(image_rotary_emb)], 1)
        mask = encoder_hidden_states_mask
        if mask is not None:
            mask = functional.pad(mask, (0, image.shape[1]), value=True)[:, None, None]

        query, key = rotate(query, rotary), rotate(key, rotary)
        attended = dispatch_attention_fn(query, key, value, attn_mask=mask, **attention_options(self)).flatten(2)
        from_text, from_image = (part.contiguous() for part in attended.split([text.shape[1], image.shape[1]], dim=1))
        return attn.to_out[0](from_image), attn.to_add_out(from_text)
