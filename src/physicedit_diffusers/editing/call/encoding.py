"""The pipeline's methods that read photos and text: reasoning and encoding."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from diffusers import ConfigMixin
from transformers import Qwen2_5_VLForConditionalGeneration, Qwen2Tokenizer, Qwen2VLProcessor

from ..compat import execution_device, uncompiled
from ..defaults import MAX_REASONING_TOKENS, MAX_SEQUENCE_LENGTH
from ..images.photos import Photo
from ..images.sizes import Sources, prepare_sources
from ..locking import exclusive
from ..method.adapter import TransitionQueryAdapter
from ..method.conditioning import Reasoner, encode_edits, room_for_reasoning
from ..method.edit import Edit, Reasoning
from ..method.reasoning import Decoding, write_reasoning
from ..qwen.autoencoder import PATCH
from ..qwen.encoder import Encoder, Sight
from ..qwen.residence import onloaded
from ..qwen.tokens import PromptLayout
from .arguments import Photos, pad, plan_edits


class PhysicEditPromptMixin(ConfigMixin):
    """Stands before `QwenImageEditPlusPipeline` among the pipeline's bases."""

    processor: Qwen2VLProcessor
    text_encoder: Qwen2_5_VLForConditionalGeneration
    tokenizer: Qwen2Tokenizer
    transition_adapter: TransitionQueryAdapter | None
    decoding = Decoding()

    @exclusive
    @torch.no_grad()
    def reason(
        self,
        image: Photos,
        prompt: str,
        *,
        height: int | None = None,
        width: int | None = None,
        working_resolution: int | None = None,
        max_sequence_length: int = MAX_SEQUENCE_LENGTH,
        max_reasoning_tokens: int = MAX_REASONING_TOKENS,
        on_reasoning: Callable[[str], None] | None = None,
    ) -> str:
        """The reasoning that a call with these arguments would generate, to read or correct before editing."""
        if not isinstance(prompt, str):
            raise ValueError("`reason` takes one prompt, as a string.")
        prepare = partial(self.prepare_sources, height=height, width=width, working_resolution=working_resolution)
        (edit,) = plan_edits(prepare, image, prompt, True)
        encoder = self.encoder()
        sight = encoder.look(edit.sources.images)
        num_queries = self.transition_adapter.config.num_queries if self.transition_adapter else 0
        room = room_for_reasoning(encoder, sight, edit, num_queries, max_sequence_length)
        with onloaded(encoder.model) as device:
            return self._reasoner(encoder, max_reasoning_tokens, on_reasoning)(sight, prompt, device, room)

    @exclusive
    @torch.no_grad()
    def encode_prompt(
        self,
        prompt: str | list[str] | None,
        image: Photos | None = None,
        device: torch.device | None = None,
        num_images_per_prompt: int = 1,
        prompt_embeds: torch.Tensor | None = None,
        prompt_embeds_mask: torch.Tensor | None = None,
        max_sequence_length: int = MAX_SEQUENCE_LENGTH,
        *,
        height: int | None = None,
        width: int | None = None,
        working_resolution: int | None = None,
        reasoning: Reasoning | list[Reasoning] = True,
        max_reasoning_tokens: int = MAX_REASONING_TOKENS,
        transition_queries: bool = True,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The encoder's states before the heads, right-padded, and their mask. Arguments are as in a call.

        A negative prompt has no reasoning, and this cannot tell which kind it is given. So where it generates
        reasoning, the tensor also carries the states without it, which a call takes as `negative_prompt_embeds`.
        """
        prepare = partial(self.prepare_sources, height=height, width=width, working_resolution=working_resolution)
        edits = plan_edits(prepare, image, prompt, reasoning, prompt_embeds, prompt_embeds_mask)
        for edit in edits:
            if edit.reasoning is True and edit.instruction.strip():
                edit.negative_instruction = edit.instruction
        self._encode(edits, self._adapter(transition_queries), max_sequence_length, max_reasoning_tokens)
        device, rows = device or execution_device(self), [edit for edit in edits for _ in range(num_images_per_prompt)]
        embeds, mask = pad([edit.branches[0].to(device) for edit in rows])
        if any(edit.negative_states is not None for edit in edits):
            vars(embeds)["as_negative"] = pad([edit.branches[-1].to(device) for edit in rows])
        return embeds, mask

    def prepare_sources(
        self,
        photos: Sequence[Photo],
        height: int | None = None,
        width: int | None = None,
        mask_image: Photo | None = None,
        padding_mask_crop: int | None = None,
        working_resolution: int | None = None,
    ) -> Sources:
        """The photos of one edit as the model is given them, in editing and in training."""
        sides = self.config.working_resolution, PATCH * self.vae_scale_factor
        return prepare_sources(photos, *sides, height, width, mask_image, padding_mask_crop, working_resolution)

    def encoder(self) -> Encoder:
        """What builds conditions, in editing and in training."""
        if self.text_encoder is None or self.processor is None:
            raise ValueError(
                "This pipeline has no `text_encoder` or no `processor`. Load it from a Qwen-Image-Edit base, or give "
                "both `prompt_embeds` and `negative_prompt_embeds`."
            )
        model = uncompiled(self.text_encoder)
        return Encoder(model, self._layout(), self.processor.image_processor, self.config.vision_resolution)

    def _layout(self) -> PromptLayout:
        if self.tokenizer is None:
            raise ValueError("This pipeline has no `tokenizer`, which also tells where the queries sit.")
        return PromptLayout(self.tokenizer, self.prompt_template_encode)

    def _adapter(self, wanted: bool) -> TransitionQueryAdapter | None:
        """The adapter, if this call has queries."""
        if not wanted:
            return None
        if self.transition_adapter is None:
            raise ValueError("No adapter is loaded: call `load_physicedit` first, or pass `transition_queries=False`.")
        return self.transition_adapter if self.transition_adapter.config.num_queries else None

    def _encode(
        self,
        edits: list[Edit],
        adapter: TransitionQueryAdapter | None,
        limit: int,
        max_tokens: int,
        on_text: Callable[[str], None] | None = None,
    ) -> None:
        may_reason = self.transition_adapter is None or self.transition_adapter.config.reasoning
        for edit in edits:
            if edit.reasoning is True:
                edit.reasoning = may_reason and bool(edit.instruction.strip())
        if any(edit.states is None or edit.negative_instruction is not None for edit in edits):
            encoder = self.encoder()
            encode_edits(encoder, edits, adapter, limit, self._reasoner(encoder, max_tokens, on_text))

    def _reasoner(self, encoder: Encoder, max_tokens: int, on_text: Callable[[str], None] | None) -> Reasoner:
        if max_tokens < 0:
            raise ValueError(f"`max_reasoning_tokens` cannot be {max_tokens}.")

        def reason(sight: Sight, instruction: str, device: torch.device, room: int) -> str:
            return write_reasoning(encoder, sight, instruction, device, min(max_tokens, room), on_text, self.decoding)

        return reason
