"""How large a model's parts are, from its configs and the sizes of its files."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..editing.defaults import RESOLUTIONS
from ..editing.hub.contents import COMPACT_FOLDERS, read_index
from ..editing.hub.sources import INDEX_FILE, Source
from .files import ModelFiles
from .machine import GB

MODELS = ("transformer", "text_encoder", "vae")


@dataclass(frozen=True)
class Anatomy:
    """Sizes are bytes, as stored."""

    transformer: float
    encoder: float
    vae: float
    checkpoint: float
    width: int
    depth: int
    encoder_width: int
    encoder_depth: int
    vae_width: int
    resolution: int = RESOLUTIONS["working_resolution"]
    is_compact: bool = False
    has_quantised_transformer: bool = False
    has_quantised_encoder: bool = False

    @property
    def total(self) -> float:
        return self.transformer + self.encoder + self.vae + self.checkpoint

    @property
    def bytes_a_weight(self) -> int:
        """Of the unquantised ones. A block has 36 width² weights."""
        is_float32 = not self.is_compact and self.transformer > 4 * 36 * self.width**2 * self.depth
        return 4 if is_float32 else 2


# Qwen-Image-Edit with the authors' checkpoint, for advice where the Hub cannot be asked.
QWEN = Anatomy(40.86 * GB, 16.58 * GB, 0.254 * GB, 2.4 * GB, 3072, 60, 3584, 28, 96)


def anatomy_of(files: ModelFiles) -> Anatomy:
    """This fetches configs, and no weights."""
    base, file = files.base, files.transformer_file
    folders = {model: model for model in MODELS} | (COMPACT_FOLDERS if files.is_compact else {})
    sizes = model_sizes(base, folders) | ({"transformer": sum(file.sizes.values())} if file else {})
    transformer, encoder, vae = (base.read_json(f"{folders[model]}/config.json") for model in MODELS)
    width, depth = transformer["num_attention_heads"] * transformer["attention_head_dim"], transformer["num_layers"]
    own = files.checkpoint if files.checkpoint and not files.is_compact else None
    index = base.read_json(INDEX_FILE) | (read_index(own) if own else {})
    return Anatomy(
        transformer=sizes["transformer"],
        encoder=sizes["text_encoder"],
        vae=sizes["vae"],
        checkpoint=_bytes_of(own, files.checkpoint_patterns) if own else 0,
        width=width,
        depth=depth,
        encoder_width=transformer["joint_attention_dim"],
        encoder_depth=encoder.get("text_config", encoder)["num_hidden_layers"],
        vae_width=vae["base_dim"],
        resolution=index.get("working_resolution") or RESOLUTIONS["working_resolution"],
        is_compact=files.is_compact,
        has_quantised_transformer=bool(file or transformer.get("quantization_config")),
        has_quantised_encoder=bool(encoder.get("quantization_config")),
    )


def model_sizes(base: Source, folders: dict[str, str] | None = None) -> dict[str, int]:
    """The bytes of each model's weights."""
    sizes = {model: _bytes_of(base, [f"{(folders or {}).get(model, model)}/*.safetensors"]) for model in MODELS}
    if missing := [model for model, size in sizes.items() if not size]:
        raise ValueError(f"{base.name} is no Qwen-Image-Edit base: it has no safetensors weights in {missing[0]}/.")
    return sizes


def _bytes_of(source: Source, patterns: list[str]) -> int:
    return sum(size for name, size in source.sizes.items() if any(fnmatchcase(name, each) for each in patterns))
