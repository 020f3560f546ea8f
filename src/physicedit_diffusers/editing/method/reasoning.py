"""Physically grounded reasoning (section 3.3): greedy decoding, with no option of the base's generation config."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

import torch
from transformers import Cache, DynamicCache, StaticCache

from ..compat import attention_implementation
from ..qwen.encoder import Encoder, Mask, Sight
from ..qwen.tokens import PromptLayout

CACHE_ROUNDING = 512  # few cache lengths mean few compilations


def decode_step(
    encoder: Encoder, token: torch.Tensor, position: torch.Tensor, cache: Cache, mask: Mask
) -> torch.Tensor:
    """From one (1, 1) token to the next."""
    return _pick(encoder, encoder.run(encoder.model.get_input_embeddings()(token), position, cache, mask))


@dataclass(frozen=True)
class Decoding:
    """How tokens are computed. `optimize` puts a faster one in its place."""

    step: Callable[..., torch.Tensor] = decode_step

    def applies_to(self, encoder: Encoder) -> bool:
        return True

    def repeater(self, advance: Callable[[], None], device: torch.device) -> Callable[[], None]:
        """What to call for each further token. `advance` has run once, and its shapes and addresses never change."""
        return advance


def write_reasoning(
    encoder: Encoder,
    sight: Sight,
    instruction: str,
    device: torch.device,
    max_tokens: int,
    on_text: Callable[[str], None] | None,
    decoding: Decoding,
) -> str:
    """Generate the reasoning, handing each new piece of it to `on_text`, and then an empty string."""
    layout = encoder.layout
    embeddings, positions = encoder.embed(layout.reasoning_request(sight.lengths, instruction), sight, device)
    tokens = _greedy_tokens(encoder, embeddings, positions, max_tokens, decoding)
    ids: list[int] = []
    shown = 0
    for token in takewhile(lambda token: token not in (layout.turn_end, layout.text_end), islice(tokens, max_tokens)):
        ids.append(token)
        # Half a character may still be completed, and trailing space may be the end.
        if on_text and len(settled := _text(layout, ids).rstrip("\ufffd").rstrip()) > shown:
            on_text(settled[shown:])
            shown = len(settled)
    text = _text(layout, ids)
    if on_text:
        if text[shown:]:
            on_text(text[shown:])
        on_text("")
    return text


def _greedy_tokens(
    encoder: Encoder, embeddings: torch.Tensor, positions: torch.Tensor, max_tokens: int, decoding: Decoding
) -> Iterator[int]:
    """The cache has a fixed length where attention takes our mask: cuDNN would build a plan for every new one."""
    length, config = embeddings.shape[1], encoder.model.config
    capacity = -(-(length + max_tokens) // CACHE_ROUNDING) * CACHE_ROUNDING
    is_fixed = attention_implementation(encoder.model) == "sdpa"
    cache = StaticCache(config=config, max_cache_len=capacity) if is_fixed else DynamicCache(config=config)
    decoding = decoding if is_fixed and decoding.applies_to(encoder) else Decoding()
    token, position = _pick(encoder, encoder.run(embeddings, positions, cache)), positions[..., -1:].clone()
    slots, filled = torch.arange(capacity, device=token.device), torch.tensor(length, device=token.device)

    def advance() -> None:
        position.add_(1)
        filled.add_(1)
        mask = {"full_attention": (slots < filled).view(1, 1, 1, -1)} if is_fixed else None
        token.copy_(decoding.step(encoder, token, position, cache, mask))

    yield int(token)
    advance()
    repeat = decoding.repeater(advance, token.device)
    while True:
        yield int(token)
        repeat()


def _pick(encoder: Encoder, states: torch.Tensor) -> torch.Tensor:
    return encoder.model.lm_head(states[:, -1:]).argmax(-1)


def _text(layout: PromptLayout, ids: list[int]) -> str:
    return layout.tokenizer.backend_tokenizer.decode(ids, skip_special_tokens=True).strip()
