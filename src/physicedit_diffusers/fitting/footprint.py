"""The bytes that one form of a model takes while it edits, and how they can be spread over a GPU and its host.

The factors are upper bounds of what `tests/fitting/test_full_size.py` counts at Qwen's size.
"""

import math
from dataclasses import dataclass

import torch

from ..editing.speed.offloading import Placement
from .anatomy import Anatomy

TOKEN_PIXELS = 16**2
TEXT_TOKENS = 1500  # with the longest reasoning
BASIS_RANK = 544  # of the modulation, as random weights need it; the conversion finds the true one
INT8_ENCODER_SHARE = 0.545  # of its size in bfloat16
IN_FLIGHT = 2  # streamed modules on the GPU at once


@dataclass(frozen=True)
class Form:
    dtype: torch.dtype
    products: str | None = None  # as in `FusedTransformer`; None is diffusers' own forward
    is_compact: bool = False
    quantises_encoder: bool = False  # on loading


@dataclass(frozen=True)
class Work:
    """What the edits will ask for."""

    speed: str | None = None
    pixels: int | None = None  # None is the model's working area
    photos: int = 1
    stores_keys: bool = False  # and values, for the regions of `fast`
    has_working_size: bool = False  # some edits are at the model's working area, beside those of `pixels`
    lora_bytes: int = 0  # of further LoRAs


@dataclass(frozen=True)
class Footprint:
    block: float
    blocks: int
    modulation: float  # where it is apart from the blocks
    encoder: float
    encoder_layers: int
    small_parts: float  # the VAE, the adapter and the transformer's outer layers
    made_on_loading: float  # of all those, the bytes that no file backs
    encoding: float  # this and the next two: what each stage needs beside its weights
    denoising: float
    decoding: float

    @property
    def weights(self) -> float:
        return self.block * self.blocks + self.modulation + self.encoder + self.small_parts

    def peak(self, placement: Placement | None) -> float:
        """On the device. `None` keeps everything there."""
        if placement is None:
            return self.weights + max(self.encoding, self.denoising, self.decoding)
        encoder = self.encoder - self.layer * max(placement.streamed_layers - IN_FLIGHT, 0)
        others = placement.staying_blocks * self.block + max(encoder + self.encoding, self.decoding)
        held = self.blocks - max(placement.streamed_blocks - IN_FLIGHT, 0)
        return self.small_parts + max(others, held * self.block + self.denoising)

    def streamed(self, placement: Placement | None) -> float:
        """The bytes that come to the device at each step."""
        return placement.streamed_blocks * self.block if placement else 0

    @property
    def layer(self) -> float:
        """At least this much of the encoder is one layer."""
        return 0.65 * self.encoder / self.encoder_layers

    def spread(self, room: float) -> Placement:
        """Keep all on the device that `room` can hold. If it is too small even so, the peak is past it."""
        room -= self.small_parts
        lacking_blocks = math.ceil((self.block * self.blocks + self.denoising - room) / self.block)
        lacking_layers = math.ceil((self.encoder + self.encoding - room) / self.layer)
        blocks = min(lacking_blocks + IN_FLIGHT, self.blocks) if lacking_blocks > 0 else 0
        # A streamed layer comes once for each token of the reasoning, so more would take minutes.
        layers = min(lacking_layers + IN_FLIGHT, self.encoder_layers // 3) if lacking_layers > 0 else 0
        staying = int((room - max(self.encoder + self.encoding, self.decoding)) // self.block)
        return Placement(min(max(staying, 0), self.blocks - blocks), blocks, layers)


def footprint(model: Anatomy, form: Form, work: Work) -> Footprint:
    size, width, depth, square = form.dtype.itemsize, model.width, model.depth, model.width**2
    cast = size / model.bytes_a_weight
    adapter = 12 * model.encoder_width**2 * size
    lora = max(model.checkpoint * size / 2 - adapter, 0) + work.lora_bytes
    # A block has 24 width² weights in its products, and 12 width² in its modulation.
    if form.products in (None, "own"):
        stored = model.transformer * (1 if model.has_quantised_transformer else cast)
        block, modulation, made = (stored + lora) / depth, 0.0, 0.0
    elif form.products == "merged":
        block, modulation = 24.01 * square * size, 12.01 * square * size * depth + lora / 2
        made = 16 * square * size * depth  # the MLPs' first layers have no LoRA
    else:
        block = square * (24.05 if form.products == "int8" else 20.05 + 4 * size)
        modulation = 12 * width * (min(BASIS_RANK, width) + 1) * size * depth
        made = 0 if form.is_compact else block * depth + modulation
        if form.is_compact:  # they stay beside their layers, where those of joined products take more room
            block, made = block + 2 * work.lora_bytes / depth, 2 * work.lora_bytes

    encoder = model.encoder * (1 if model.has_quantised_encoder else cast)
    if form.quantises_encoder or (form.is_compact and not model.is_compact):
        encoder *= INT8_ENCODER_SHARE
    made += encoder if form.quantises_encoder or cast != 1 else 0
    made += model.transformer * cast if cast != 1 and not form.is_compact else 0

    pixels = max(work.pixels or 0, model.resolution**2 if work.has_working_size or not work.pixels else 0)
    source = pixels / TOKEN_PIXELS * work.photos
    tokens = TEXT_TOKENS + pixels / TOKEN_PIXELS + source
    of_a_token = width * size
    # A key and a value in 8 bits for each branch, and their scales.
    keys = 4.1 * (tokens - TEXT_TOKENS) * depth * width if work.stores_keys else 0
    return Footprint(
        block=block,
        blocks=depth,
        modulation=modulation,
        encoder=encoder,
        encoder_layers=model.encoder_depth,
        small_parts=model.vae * cast + adapter + (model.encoder_width + 4 * width) * of_a_token,
        made_on_loading=made,
        encoding=(TEXT_TOKENS + 200 * work.photos) * model.encoder_width * size * 50,
        denoising=tokens * of_a_token * 24 + 1500 * depth * of_a_token + keys,
        decoding=pixels * model.vae_width * size * 12,
    )


def compact_bytes(model: Anatomy) -> float:
    """On disk."""
    dtype = torch.bfloat16 if model.bytes_a_weight == 2 else torch.float32
    return footprint(model, Form(dtype, "int8", is_compact=True), Work()).weights
