"""The transformer's blocks rewritten for editing: the same arithmetic in fewer and larger kernels."""

from dataclasses import dataclass

import torch
from diffusers.models.attention import FeedForward
from diffusers.models.attention_dispatch import dispatch_attention_fn
from diffusers.models.normalization import RMSNorm
from diffusers.models.transformers.transformer_qwenimage import QwenImageTransformerBlock
from torch import nn
from torch.nn import functional

from ..compat import attention_options
from ..qwen.rotary import rotate
from .memory import Memory
from .products import SideBySide, kept


@dataclass
class Branch:
    """One guidance branch on its way through the blocks."""

    # (batch, tokens, width) of the text and the image. The source follows the target, in its tensor or in a third.
    states: list[torch.Tensor]
    rotaries: list[torch.Tensor]
    target_length: int
    memory: Memory | None = None  # filled on the way, unless recalled
    recall: bool = False  # the memory stands for the image tokens that are left out


class Stream(nn.Module):
    """The text's or the image's half of a block. `modulation` is (6, width): shift, scale and gate, twice."""

    def __init__(
        self, projections: list[nn.Module], norms: list[RMSNorm], out: nn.Module, mlp: FeedForward, eps: float
    ) -> None:
        super().__init__()
        self.qkv = SideBySide(map(kept, projections))
        self.out, self.mlp_in, self.mlp_out = map(kept, (out, mlp.net[0].proj, mlp.net[2]))
        self.query_norm, self.key_norm = map(_as_one_kernel, norms)
        self.eps, self.head_width = eps, len(norms[0].weight)

    def before_attention(self, x: torch.Tensor, modulation: torch.Tensor, rotary: torch.Tensor) -> list[torch.Tensor]:
        query, key, value = self.qkv(self._modulate(x, modulation)).unflatten(-1, (3, -1, self.head_width)).unbind(2)
        return [rotate(self.query_norm(query), rotary), rotate(self.key_norm(key), rotary), value]

    def after_attention(self, x: torch.Tensor, attended: torch.Tensor, modulation: torch.Tensor) -> torch.Tensor:
        x = torch.addcmul(x, modulation[2], self.out(attended))
        hidden = functional.gelu(self.mlp_in(self._modulate(x, modulation[3:])), approximate="tanh")
        return torch.addcmul(x, modulation[5], self.mlp_out(hidden))

    def _modulate(self, x: torch.Tensor, modulation: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], 1 + modulation[1], modulation[0], self.eps)


class FusedBlock(nn.Module):
    """Computes with the layers of a stock block, until they take another form."""

    def __init__(self, block: QwenImageTransformerBlock, index: int, is_last: bool) -> None:
        super().__init__()
        attn, eps = block.attn, block.img_norm1.eps
        text_layers = [attn.add_q_proj, attn.add_k_proj, attn.add_v_proj], [attn.norm_added_q, attn.norm_added_k]
        image_layers = [attn.to_q, attn.to_k, attn.to_v], [attn.norm_q, attn.norm_k]
        self.text = Stream(*text_layers, attn.to_add_out, block.txt_mlp, eps)
        self.image = Stream(*image_layers, attn.to_out[0], block.img_mlp, eps)
        self.attention_options = attention_options(attn.processor)
        self.index, self.is_last = index, is_last
        # `optimize` puts compiled versions here, shared by all blocks.
        self.join, self.finish = join_streams, Stream.after_attention

    def forward(self, branches: list[Branch], modulation: torch.Tensor) -> None:
        """Advance each branch in place, so that an offloaded block is fetched once a step.

        `modulation` is (3, 6, width): the text's, the image's, and that of a source that stands apart. The last block
        leaves the target's states alone in the branch.
        """
        for branch in branches:
            self.advance(branch, modulation)

    def advance(self, branch: Branch, modulation: torch.Tensor) -> None:
        streams, lengths = (self.text, self.image, self.image), [states.shape[1] for states in branch.states]
        query, key, value = self.join(tuple(zip(streams, branch.states, modulation, branch.rotaries, strict=False)))
        target = slice(lengths[0], lengths[0] + branch.target_length)
        if branch.memory is not None and branch.recall:
            key, value = branch.memory.extend(self.index, key, value)
        elif branch.memory is not None:
            branch.memory.store(self.index, key[:, target.start :], value[:, target.start :])

        if self.is_last:  # nothing reads its text and source outputs
            attended = self._attend(query[:, target], key, value)
            branch.states = [
                self.finish(self.image, branch.states[1][:, : branch.target_length], attended, modulation[1])
            ]
        else:
            shares = self._attend(query, key, value).split(lengths, dim=1)
            branch.states = list(map(self.finish, streams, branch.states, shares, modulation))

    def _attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return dispatch_attention_fn(query, key, value, **self.attention_options).flatten(2).to(query.dtype)


def join_streams(parts: tuple[tuple[Stream, torch.Tensor, torch.Tensor, torch.Tensor], ...]) -> list[torch.Tensor]:
    """The queries, keys and values of all tokens, from each part's stream, states, modulation and rotary."""
    kinds = zip(*(stream.before_attention(*inputs) for stream, *inputs in parts), strict=True)
    # Stored head by head, which cuDNN would otherwise copy them into.
    return [torch.cat([part.transpose(1, 2) for part in kind], dim=2).transpose(1, 2) for kind in kinds]


def _as_one_kernel(norm: RMSNorm) -> nn.RMSNorm:
    fused = nn.RMSNorm(len(norm.weight), norm.eps, device="meta")
    fused.weight = norm.weight
    return fused
