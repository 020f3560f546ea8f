"""The transformer, which learns to make edits whose result the text spells out."""

from random import Random
from typing import Any

import torch
from diffusers import QwenImageTransformer2DModel
from torch.nn import functional
from tqdm import trange

from ...editing.qwen.autoencoder import PATCH, Autoencoder, to_pixels, token_side
from ...editing.qwen.encoder import Encoder
from ...editing.qwen.transformer import predict_velocity, token_grids
from ...training.attention import JointAttention
from ..pen import SIDE
from .autoencoder import CHANNELS
from .language import IMAGE_LENGTHS, WIDTH, read
from .lessons import random_edit
from .loop import fit

HEAD_WIDTH = 32
ROTARY_WIDTHS = (8, 12, 12)  # frame, row, column
BATCH = 24
EPOCHS = 6
SHIFT = 3  # towards high noise, where the layout is decided


def new_transformer() -> QwenImageTransformer2DModel:
    transformer = QwenImageTransformer2DModel(
        in_channels=CHANNELS * PATCH**2,
        out_channels=CHANNELS,
        num_layers=4,
        attention_head_dim=HEAD_WIDTH,
        num_attention_heads=4,
        joint_attention_dim=WIDTH,
        axes_dims_rope=ROTARY_WIDTHS,
    ).requires_grad_(False)
    for block in transformer.transformer_blocks:
        for modulation in (block.img_mod[1], block.txt_mod[1]):
            modulation.weight.zero_()
            modulation.bias.view(2, 3, -1).copy_(torch.tensor([0, 0, 0.5])[:, None])  # shift, scale, gate
        _aim_at_source(block.attn)
    transformer.proj_out.weight.zero_()
    return transformer


def _aim_at_source(attention: Any) -> None:
    """Start the first head on the source's token at the same place: most of an edit is copying."""
    frame, row, _ = ROTARY_WIDTHS
    # The first channels of pairs: the frame's fastest, and the two fastest of the row and of the column.
    fastest = torch.tensor([0, frame, frame + 2, frame + row, frame + row + 2])
    attention.to_q.bias[fastest] = attention.to_k.bias[fastest] = 4.0
    attention.to_q.bias[:2] = torch.view_as_real(4 * torch.tensor(1j).exp())  # turned one frame ahead
    for norm in (attention.norm_q, attention.norm_k):
        norm.weight[fastest] = norm.weight[fastest + 1] = 3.2


def train_transformer(vae: Any, encoder: Encoder, steps: int) -> QwenImageTransformer2DModel:
    transformer = new_transformer()
    transformer.set_attn_processor(JointAttention())
    transformer.compile_repeated_blocks(dynamic=True)
    grids = token_grids([(SIDE, SIDE)] * 2, token_side(vae))
    rng = Random("transformer")
    batches = [_encoded_edits(vae, encoder, rng) for _ in trange(-(-steps // EPOCHS), desc="Edits", mininterval=5)]

    def loss() -> torch.Tensor:
        source, target, states, mask = rng.choice(batches)
        level = (torch.arange(BATCH) + torch.rand(BATCH)) / BATCH
        sigma = (SHIFT * level / (1 + (SHIFT - 1) * level))[torch.randperm(BATCH)]
        noise = torch.randn_like(target)
        noisy = target.lerp(noise, sigma[:, None, None])
        velocity = predict_velocity(transformer, noisy, source, states.float(), sigma, grids, mask)
        return functional.mse_loss(velocity, noise - target)

    fit(transformer, loss, steps, 2e-3, "Transformer")
    return transformer


@torch.no_grad()
def _encoded_edits(vae: Any, encoder: Encoder, rng: Random) -> tuple[torch.Tensor, ...]:
    """A batch of source latents, target latents, padded conditions and their mask."""
    edits, layout = [random_edit(rng) for _ in range(BATCH)], encoder.layout
    sources, targets = [edit.source.draw() for edit in edits], [edit.target.draw() for edit in edits]
    rows = [layout.condition(IMAGE_LENGTHS, edit.instruction, edit.reasoning, 0) for edit in edits]
    states = read(encoder, rows, sources)[:, layout.prefix_length :].bfloat16()
    mask = torch.arange(states.shape[1]) < torch.tensor([len(row) - layout.prefix_length for row in rows])[:, None]
    # A few at a time stay in the CPU's cache.
    source, target = torch.cat(list(map(Autoencoder(vae).encode, to_pixels(sources + targets).split(2)))).chunk(2)
    return source, target, states, mask
