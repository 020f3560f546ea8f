"""What the frozen encoders make of a row's images."""

import hashlib
import io
import json
import math
from contextlib import suppress
from dataclasses import dataclass
from statistics import median
from typing import Any

import torch
from PIL import Image
from torch import nn
from transformers import AutoModel
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from ..editing.images.photos import open_photo
from ..editing.images.sizes import Size, fit_area, resize
from ..editing.qwen.autoencoder import Autoencoder, to_pixels, token_side
from ..editing.qwen.encoder import Sight
from ..editing.qwen.transformer import token_grids
from .config import TeacherConfig, TrainConfig
from .rows import Row

FEATURES_VERSION = 1  # part of every cache key: raise it when this file computes something else
ASPECT_TOLERANCE = 1.1

# `target`, `source` (tokens, channels) and `sight` (tokens, width); `grids` and `sight_grids`, which stay on the CPU;
# for the teacher, `keyframes` (keyframes, tokens, channels) and `structure` (source and keyframes, patches, width).
Features = dict[str, torch.Tensor]


@dataclass
class Pictures:
    """A row's images, ready for the encoders."""

    source: torch.Tensor  # (1, 3, height, width)
    later: torch.Tensor  # the target, then any keyframes
    structure: torch.Tensor | None  # the source, then the keyframes
    sight: Sight
    grids: torch.Tensor


def load_structure_encoder(config: TeacherConfig, dtype: torch.dtype) -> Any:
    """DINOv2, with or without registers, and without the affine part of its last norm."""
    model = AutoModel.from_pretrained(config.structure_encoder, dtype=dtype, use_safetensors=True)
    if not model.config.model_type.startswith("dinov2"):
        raise ValueError(f"`teacher.structure_encoder` must be a DINOv2, not a {model.config.model_type} model.")
    if config.structure_size % model.config.patch_size:
        raise ValueError(f"`teacher.structure_size` must be a multiple of {model.config.patch_size}, the patch size.")
    model.layernorm = nn.LayerNorm(model.config.hidden_size, model.config.layer_norm_eps, elementwise_affine=False)
    return model.requires_grad_(False)


def open_image(file: bytes) -> Image.Image:
    return open_photo(_undecoded(file))


def _undecoded(file: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(file))
    except (OSError, SyntaxError, RuntimeError, Image.DecompressionBombError) as error:
        raise ValueError("one of its images is no image, or is past the limit of 178 megapixels.") from error


class FrozenEncoders:
    """The VAE, the vision tower and DINOv2. They take one row at a time, so its features depend on no other row."""

    def __init__(self, pipe: Any, structure_encoder: Any | None, config: TrainConfig) -> None:
        self.pipe, self.encoder, self.structure_encoder, self.config = pipe, pipe.encoder(), structure_encoder, config
        self.autoencoder = Autoencoder(pipe.vae)

    def grid(self, source: Image.Image) -> Size:
        """The photo's own size, unless that is past the model's working area or the config sets an area."""
        largest = self.pipe.config.working_resolution
        if self.config.resolution is None and math.prod(source.size) <= largest**2:
            return source.size
        return fit_area(source.size, (self.config.resolution or largest) ** 2)

    def working_resolution(self, rows: list[Row]) -> int:
        """The side of the area to edit at: the median of those at which the model is shown these rows' sources."""
        config, largest, areas = self.config, self.pipe.config.working_resolution, []
        if side := config.working_resolution or config.source_resolution or config.resolution:
            return side
        for row in rows:
            with suppress(ValueError, OSError):  # training reports such a row
                areas.append(math.prod(_undecoded(row.files()[0]).size))
        return min(largest, round(math.sqrt(median(areas)))) if areas else largest

    def prepare(self, files: list[bytes]) -> Pictures:
        """Decode and resize the source, the target and the keyframes. Other threads may call this."""
        photo, target, *keyframes = map(open_image, files)
        if abs(math.log(photo.width * target.height / (photo.height * target.width))) > math.log(ASPECT_TOLERANCE):
            raise ValueError(f"its source {photo.size} and target {target.size} differ too much to share a grid.")
        width, height = self.grid(photo)
        (source,) = self.pipe.prepare_sources([photo], height, width).images
        grid = source.size
        if self.config.source_resolution:
            source = resize(photo, fit_area(photo.size, self.config.source_resolution**2))

        structure, teacher = None, self.config.teacher
        if self.structure_encoder is not None:
            if len(keyframes) != teacher.keyframes:
                raise ValueError(f"it has {len(keyframes)} keyframes, and `teacher.keyframes` is {teacher.keyframes}.")
            structure = to_pixels([resize(frame, (teacher.structure_size,) * 2) for frame in (photo, *keyframes)])
        later = to_pixels([resize(frame, grid) for frame in (target, *keyframes)])
        grids = torch.tensor(token_grids([grid, source.size], token_side(self.pipe.vae)))
        return Pictures(to_pixels([source]), later, structure, self.encoder.look([source]), grids)

    @torch.no_grad()
    def encode(self, pictures: Pictures) -> Features:
        vae = self.pipe.vae
        frames_at_once = max(1, 512**2 // pictures.later[0, 0].numel())  # the VAE's activations are large
        later = torch.cat([self.autoencoder.encode(frames) for frames in pictures.later.split(frames_at_once)])
        features = {
            "target": later[0].clone(),
            "source": self.autoencoder.encode(pictures.source)[0],
            "sight": self.encoder.see(pictures.sight, vae.device),
            "grids": pictures.grids,
            "sight_grids": pictures.sight.grids,
        }
        if pictures.structure is not None:
            features |= {"keyframes": later[1:].clone(), "structure": self._structure(pictures.structure)}
        return features

    def identity(self) -> bytes:
        """A digest of all that features depend on besides the images: weights, configs and sizes."""
        pipe, config = self.pipe, self.config
        sizes = [pipe.config.working_resolution, pipe.config.vision_resolution, config.resolution]
        sizes += [config.source_resolution, config.teacher.structure_size, config.teacher.keyframes]
        digest = hashlib.sha256(repr([FEATURES_VERSION, sizes, self.encoder.image_processor.to_json_string()]).encode())
        for model in filter(None, (pipe.vae, pipe.text_encoder.model.visual, self.structure_encoder)):
            settings = model.config if isinstance(model.config, dict) else model.config.to_dict()
            public = {key: value for key, value in settings.items() if not key.startswith("_")}
            digest.update(json.dumps(public, sort_keys=True, default=str).encode())
            for weight in model.state_dict().values():
                digest.update(weight.cpu().flatten().view(torch.uint8).numpy().data)
        return digest.digest()

    def _structure(self, pixels: torch.Tensor) -> torch.Tensor:
        model: Any = self.structure_encoder
        pixels = pixels.to(model.device)
        mean, deviation = pixels.new_tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])[..., None, None]
        tokens = model((((pixels + 1) / 2 - mean) / deviation).to(model.dtype)).last_hidden_state
        return tokens[:, 1 + getattr(model.config, "num_register_tokens", 0) :].contiguous()
