"""From photos and text to the condition that the transformer sees at each noise level."""

from collections.abc import Callable, Sequence

import torch

from ..qwen.encoder import Encoder, Sight
from ..qwen.residence import onloaded
from .adapter import TransitionQueryAdapter
from .edit import Edit

Reasoner = Callable[[Sight, str, torch.device, int], str]  # writes at most the given number of tokens

LONGEST_TOKEN = 128  # characters


def encode_edits(
    encoder: Encoder,
    edits: Sequence[Edit],
    adapter: TransitionQueryAdapter | None,
    limit: int,
    reason: Reasoner,
) -> None:
    """Fill in each edit's reasoning and states. Edits that ask for the same share them."""
    query_offset = None
    if adapter is not None:
        with onloaded(adapter):
            query_offset = adapter.query_offset.clone()
    num_queries = 0 if query_offset is None else len(query_offset)

    sights = {sources: encoder.look(sources.images) for sources in {edit.sources for edit in edits}}
    # Every refusal comes before any work.
    rooms = [room_for_reasoning(encoder, sights[edit.sources], edit, num_queries, limit) for edit in edits]
    with onloaded(encoder.model) as device:
        first_asked: dict[object, Edit] = {}
        for edit, room in zip(edits, rooms, strict=True):
            request = (edit.sources, edit.instruction, edit.reasoning, edit.negative_instruction)
            has_own_states = edit.states is not None or edit.negative_states is not None
            if not has_own_states and (twin := first_asked.setdefault(request, edit)) is not edit:
                edit.reasoning, edit.states, edit.negative_states = twin.reasoning, twin.states, twin.negative_states
                continue
            sight = sights[edit.sources]
            if edit.reasoning is True:
                edit.reasoning = reason(sight, edit.instruction, device, room)
            if edit.states is None:
                ids = encoder.layout.condition(sight.lengths, edit.instruction, edit.reasoning or None, num_queries)
                edit.states = encoder.encode(ids, sight, device, query_offset)
            if edit.negative_instruction is not None:
                ids = encoder.layout.condition(sight.lengths, edit.negative_instruction, None, num_queries)
                edit.negative_states = encoder.encode(ids, sight, device, query_offset)


def room_for_reasoning(encoder: Encoder, sight: Sight, edit: Edit, num_queries: int, limit: int) -> int:
    """Refuse an edit that is longer than `limit` tokens, and return how many are left."""

    def room(name: str, instruction: str, reasoning: str | None) -> int:
        if len(instruction) + len(reasoning or "") <= limit * LONGEST_TOKEN:
            ids = encoder.layout.condition(sight.lengths, instruction, reasoning, num_queries)
            if (left := limit + encoder.layout.prefix_length - len(ids)) >= 0:
                return left
        raise ValueError(
            f"The {name} is too long: with the photos' {sum(sight.lengths)} tokens and {num_queries} queries it passes "
            f"the limit of {limit:,} tokens (`max_sequence_length`)."
        )

    room("negative prompt", edit.negative_instruction or "", None)
    if isinstance(edit.reasoning, str):
        return room("instruction with its reasoning", edit.instruction, edit.reasoning)
    return room("instruction", edit.instruction, " " if edit.reasoning else None)


class Condition:
    """One guidance branch of one edit. The heads run once, unless `recurrent` asks for the authors' feedback."""

    def __init__(
        self, states: torch.Tensor, adapter: TransitionQueryAdapter | None, span: slice, recurrent: bool = False
    ) -> None:
        self.states, self.adapter, self.span, self.recurrent = states[None], adapter, span, recurrent
        self.streams: tuple[torch.Tensor, torch.Tensor] | None = None
        if adapter is not None and len(states) < -span.start:
            raise ValueError(
                f"Embeddings of {len(states)} tokens cannot hold the transition queries. "
                "Make them with `encode_prompt`, or pass `transition_queries=False`."
            )

    def at(self, sigma: torch.Tensor) -> torch.Tensor:
        """The (1, tokens, width) condition at this noise level. Call it once for each step, in order."""
        if self.adapter is None:
            return self.states
        if self.streams is None or self.recurrent:
            self.streams = self.adapter(self.states[:, self.span].to(self.adapter.dtype))
        structure, texture = self.streams
        self.states = with_transition(self.states, self.span, self.adapter.mix(structure, texture, sigma))
        return self.states


def conditions_of(
    branches: list[torch.Tensor], adapter: TransitionQueryAdapter | None, span: slice, recurrent: bool
) -> list[Condition]:
    """From the states of the positive branch and of any negative one."""
    positive, *others = conditions = [Condition(states, adapter, span, recurrent) for states in branches]
    # Features that tell an outcome must be the same in both, or guidance would push the edit past it.
    if adapter is not None and adapter.config.shares_features:
        for negative in others:
            negative.states = with_transition(negative.states, span, positive.states[:, span])
    return conditions


def with_transition(states: torch.Tensor, span: slice, features: torch.Tensor) -> torch.Tensor:
    """Unpadded (..., tokens, width) states with `features` in place of the queries."""
    return torch.cat([states[..., : span.start, :], features.to(states), states[..., span.stop :, :]], dim=-2)
