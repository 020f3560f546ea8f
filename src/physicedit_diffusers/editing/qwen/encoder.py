"""Qwen2.5-VL as the encoder of conditions, for editing and for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from transformers import Cache, DynamicCache, Qwen2_5_VLForConditionalGeneration, Qwen2VLImageProcessor

from ..images.sizes import fit_area, resize
from .tokens import PromptLayout

Mask = torch.Tensor | dict[str, torch.Tensor] | None  # of padding, or ready-made for each kind of attention


@dataclass
class Sight:
    """The photos of one edit, for the vision tower."""

    grids: torch.Tensor  # (photos, 3): frames, rows and columns of patches
    lengths: list[int]  # tokens of each photo
    patches: torch.Tensor | None = None
    features: torch.Tensor | None = None  # (tokens, width), computed once, on first use


@dataclass
class Encoder:
    """Calls the model's parts directly, so use it inside `onloaded(model)`, with the device that yields."""

    model: Qwen2_5_VLForConditionalGeneration
    layout: PromptLayout
    image_processor: Qwen2VLImageProcessor
    vision_resolution: int

    def look(self, images: Sequence[Image.Image]) -> Sight:
        """Cut grid-sized photos into patches. This does not run the model."""
        small = [resize(image, fit_area(image.size, self.vision_resolution**2)) for image in images]
        batch = self.image_processor(images=small, return_tensors="pt")
        grids = batch["image_grid_thw"]
        return Sight(grids, (grids.prod(-1) // self.image_processor.merge_size**2).tolist(), batch["pixel_values"])

    def see(self, sight: Sight, device: torch.device) -> torch.Tensor:
        """The vision tower's features."""
        if sight.features is None:
            assert sight.patches is not None
            with torch.no_grad():
                output = self.model.model.get_image_features(sight.patches.to(device), sight.grids.to(device))
            sight.features = torch.cat(output.pooler_output)
        return sight.features

    def embed(self, ids: list[int], sight: Sight, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """The (1, tokens, width) input embeddings and their (3, 1, tokens) positions."""
        tokens = torch.tensor([ids])
        is_image = tokens == self.layout.image_token
        positions, _ = self.model.model.get_rope_index(tokens, is_image.int(), image_grid_thw=sight.grids)
        embeddings = self.model.get_input_embeddings()(tokens.to(device))
        features = self.see(sight, device).to(embeddings)
        return embeddings.masked_scatter(is_image[..., None].to(device), features), positions.to(device)

    def encode(
        self, ids: list[int], sight: Sight, device: torch.device, query_offset: torch.Tensor | None = None
    ) -> torch.Tensor:
        """The (tokens, width) states of `layout.condition`'s ids, without the template's head and before the heads."""
        return self.encode_batch([ids], [sight], device, query_offset)[0]

    def encode_batch(
        self,
        rows: Sequence[list[int]],
        sights: Sequence[Sight],
        device: torch.device,
        query_offset: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """`encode` in one pass, as (batch, tokens, width). Rows end together, so shorter ones start with padding."""
        each = [self.embed(ids, sight, device) for ids, sight in zip(rows, sights, strict=True)]
        embeddings = _pad_left([row[0] for row, _ in each])
        positions = _pad_left([row[:, 0].T for _, row in each]).permute(2, 0, 1)
        is_padded = len(set(map(len, rows))) > 1
        mask = _pad_left([torch.ones(len(ids), dtype=torch.bool) for ids in rows]).to(device) if is_padded else None
        if query_offset is None:
            return self.run(embeddings, positions, mask=mask)[:, self.layout.prefix_length :]

        span = self.layout.query_span(len(query_offset))
        before, rest = embeddings[:, : span.start], embeddings[:, span.start :]
        rest = rest + torch.nn.functional.pad(query_offset.to(rest), (0, 0, 0, -span.stop))
        if not rest.requires_grad:
            return self.run(torch.cat([before, rest], dim=1), positions, mask=mask)[:, self.layout.prefix_length :]
        # Nothing before the queries depends on them, so only the last few positions need a graph.
        cache = DynamicCache(config=self.model.config)
        with torch.no_grad():
            before_mask = None if mask is None else mask[:, : span.start]
            before = self.run(before, positions[..., : span.start], cache, before_mask)
        rest = self.run(rest, positions[..., span.start :], cache, mask)
        return torch.cat([before, rest], dim=1)[:, self.layout.prefix_length :]

    def run(
        self, embeddings: torch.Tensor, positions: torch.Tensor, cache: Cache | None = None, mask: Mask = None
    ) -> torch.Tensor:
        """The language model's last states, with no logits."""
        # By position, because transformers renamed the cache argument.
        output = self.model.model.language_model(None, mask, positions, cache, embeddings, use_cache=cache is not None)
        return output.last_hidden_state


def _pad_left(rows: list[torch.Tensor]) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side="left")
