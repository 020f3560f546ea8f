"""Which tokens an edit changes, read from the picture that the model predicts."""

from dataclasses import dataclass

import torch
from torch.nn import functional

from ..qwen.transformer import Setting

TOKENS_A_MARGIN = 32  # the margin is one token for this many along the longer side
WHOLE_FRAME = 0.75  # a region past this share of the tokens is not worth leaving the rest out for


@dataclass(frozen=True)
class TokenRegion:
    """Indices into the image tokens: the target's, then those of any references, then the photo's."""

    targets: torch.Tensor
    tokens: torch.Tensor  # those, and the sources' that are computed with them
    left_out: torch.Tensor


def changing_region(setting: Setting, predicted: torch.Tensor, threshold: float) -> TokenRegion | None:
    """The photo's tokens under the change follow it too closely to be recalled, and so may a reference's."""
    if (changes := changing_tokens(setting, predicted, threshold)) is None:
        return None
    references = changes.new_ones(setting.source_latents.shape[1] - len(changes))
    is_computed = torch.cat([changes, references, changes])
    return TokenRegion(*(flags.nonzero()[:, 0] for flags in (changes, is_computed, ~is_computed)))


def changing_tokens(setting: Setting, predicted: torch.Tensor, threshold: float) -> torch.Tensor | None:
    """(tokens,) flags from the (images, tokens, channels) latents of that picture. `None` is the whole frame.

    A mask gives the region outright. The margin is for the faint edges of shadows and reflections.
    """
    _, rows, columns = setting.grids[0]
    if setting.grids[-1] != setting.grids[0]:
        return None
    changes = setting.masked_tokens
    if changes is None:
        difference = (predicted - setting.source_latents[:, -rows * columns :]).float()
        changes = (difference.square().mean(dim=2).sqrt() > threshold).any(dim=0)
    margin = max(rows, columns) // TOKENS_A_MARGIN
    region = functional.max_pool2d(changes.float().view(1, rows, columns), 2 * margin + 1, 1, margin).flatten()
    # Where nothing stands out, the edit is faint and could be anywhere. A lone token would also compile anew.
    return region.bool() if 1 < region.sum() <= WHOLE_FRAME * len(region) else None
