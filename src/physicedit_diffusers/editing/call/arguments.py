"""The arguments of a call, sorted into one record for each edit."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch

from ..images.photos import Photo
from ..images.sizes import Sources
from ..method.edit import Edit, Reasoning

Photos = Photo | Sequence[Photo] | Sequence[Sequence[Photo]]


def plan_edits(
    prepare: Callable[..., Sources],
    image: Photos | None,
    prompt: str | Sequence[str] | None,
    reasoning: Reasoning | Sequence[Reasoning],
    embeds: torch.Tensor | None = None,
    mask: torch.Tensor | None = None,
    mask_image: Photo | Sequence[Photo] | None = None,
) -> list[Edit]:
    """One edit for each prompt, or for each row of `embeds`."""
    if (prompt is None) == (embeds is None):
        raise ValueError("Give either `prompt` or `prompt_embeds`.")
    count = len(embeds) if embeds is not None else len(prompt) if isinstance(prompt, list | tuple) else 1
    if count == 0:
        raise ValueError("`prompt` is an empty list.")
    reasonings = one_each(reasoning, count, "reasoning", (bool, str, type(None)))
    if embeds is None:
        instructions = one_each(prompt, count, "prompt", (str,))
        return list(map(Edit, _sources(prepare, image, mask_image, count), instructions, reasonings))
    if any(isinstance(text, str) for text in reasonings):
        raise ValueError("`prompt_embeds` already hold their reasoning. Give `reasoning` to `encode_prompt` instead.")
    pairs = zip(_sources(prepare, image, mask_image, count), unpad(embeds, mask), strict=True)
    return [Edit(sources, states=states) for sources, states in pairs]


def add_guidance(
    edits: list[Edit], prompt: str | Sequence[str] | None, embeds: torch.Tensor | None, mask: torch.Tensor | None
) -> None:
    """Give each edit its negative branch."""
    if embeds is None:
        for edit, text in zip(edits, one_each(prompt or "", len(edits), "negative_prompt", (str,)), strict=True):
            edit.negative_instruction = text
    elif prompt:
        raise ValueError("Give either `negative_prompt` or `negative_prompt_embeds`.")
    else:
        embeds, mask = getattr(embeds, "as_negative", (embeds, mask))  # see `encode_prompt`
        rows = one_each(unpad(embeds, mask), len(edits), "negative_prompt_embeds", (torch.Tensor,))
        for edit, states in zip(edits, rows, strict=True):
            edit.negative_states = states


def one_each(value: Any, count: int, name: str, types: tuple[type, ...]) -> list[Any]:
    """Spread one value over `count` edits, or check that a list has one for each."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, count):
        raise ValueError(f"`{name}` has {len(values)} entries for {count} prompts. Give one for all, or one for each.")
    for item in values:
        if not isinstance(item, types):
            raise ValueError(f"`{name}` takes {' or '.join(t.__name__ for t in types)}, not {type(item).__name__}.")
    return values * (count // len(values))


def unpad(embeds: torch.Tensor, mask: torch.Tensor | None) -> list[torch.Tensor]:
    if embeds.ndim != 3 or (mask is not None and mask.shape != embeds.shape[:2]):
        raise ValueError("Embeddings must be (batch, tokens, width), and their mask (batch, tokens).")
    return list(embeds) if mask is None else [row[kept] for row, kept in zip(embeds, mask.bool(), strict=True)]


def pad(rows: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """Right-pad (tokens, width) rows into a batch and its mask."""
    ones = [torch.ones(len(row), dtype=torch.long, device=row.device) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), torch.nn.utils.rnn.pad_sequence(ones, True)


def _sources(
    prepare: Callable[..., Sources], image: Photos | None, mask_image: Photos | None, count: int
) -> list[Sources]:
    groups = [_listed(entry) for entry in _listed(image)]
    if count == 1:
        groups = [[photo for group in groups for photo in group]]
    if image is None or not groups or not all(groups):
        raise ValueError("`image` is required: each prompt needs at least one photo.")
    masks = _listed(mask_image)
    distinct = 1 if len(groups) == len(masks) == 1 else count  # edits of one photo share its preparation
    pairs = zip(one_each(groups, count, "image", (list,)), one_each(masks, count, "mask_image", (object,)), strict=True)
    return [prepare(group, mask_image=mask) for group, mask in islice(pairs, distinct)] * (count // distinct)


def _listed(value: Any) -> list[Any]:
    is_batch = isinstance(value, np.ndarray | torch.Tensor) and value.ndim == 4
    return list(value) if is_batch or isinstance(value, list | tuple) else [value]
