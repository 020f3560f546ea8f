"""The files that make up one model, before any weights are fetched."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants

from ..editing.hub.contents import BASE_COMPONENTS, checkpoint_files, is_compact, read_index
from ..editing.hub.sources import INDEX_FILE, Source, locate
from .defaults import DEFAULT_BASE, RELEASED_CHECKPOINT


@dataclass(frozen=True)
class ModelFiles:
    base: Source
    checkpoint: Source | None = None  # None for the plain base
    transformer_file: Source | None = None  # a GGUF or ComfyUI file, in place of the base's transformer
    weight_name: str | None = None  # where the checkpoint's repo holds several files

    @property
    def is_compact(self) -> bool:
        return self.checkpoint is not None and is_compact(self.checkpoint)

    @property
    def base_patterns(self) -> list[str]:
        parts = [part for part in BASE_COMPONENTS if part != "transformer" or not self.transformer_file]
        return [INDEX_FILE, "transformer/config.json", *(f"{part}/*" for part in parts)]

    @property
    def checkpoint_patterns(self) -> list[str]:
        return checkpoint_files(self.checkpoint, self.weight_name) if self.checkpoint else []

    def downloads(self) -> dict[Path, float]:
        """The bytes that are still to be fetched, by where they will go."""
        parts = [(self.base, self.base_patterns), (self.checkpoint, self.checkpoint_patterns)]
        missing = {
            (source.name, *file) for source, wanted in parts if source for file in source.missing(wanted).items()
        }
        return {Path(constants.HF_HUB_CACHE): sum(size for *_, size in missing)}

    def identities(self) -> dict[str, str]:
        """Of the base and of any checkpoint: digests of all the files that decide the output, and of no others."""
        of_base = self.base.digests(self.base_patterns)
        if self.transformer_file:
            of_base |= self.transformer_file.digests(["*"])
        parts = {"base": of_base}
        if self.checkpoint:
            parts["checkpoint"] = self.checkpoint.digests(self.checkpoint_patterns)
        return {role: digest_of(files)[:24] for role, files in parts.items()}

    def digest(self) -> str:
        return digest_of(self.identities())[:16]

    def compact_folder(self) -> Path:
        """Where the commands keep this model's compact form."""
        return Path(constants.HF_ASSETS_CACHE, "physicedit", "compact", self.digest())


def digest_of(value: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def find_model(base: str | None, checkpoint: str | None, weight_name: str | None = None) -> ModelFiles:
    """With no `base`, or only a transformer's file, the base is the checkpoint's own."""
    given = locate(base) if base else None
    source = locate(checkpoint) if checkpoint else None
    file = given if given and given.is_file else None
    if source and is_compact(source):
        if file:
            raise ValueError(f"{checkpoint} is a compact model with its own transformer, so leave out --base.")
        return ModelFiles(source, source)
    if given and is_compact(given):
        raise ValueError(f"{base} is a compact model, which has its LoRA merged. Give it as --checkpoint.")
    if given is None or file:
        given = locate(base_for(checkpoint) if checkpoint else DEFAULT_BASE)
    return ModelFiles(given, source, file, weight_name)


def base_for(checkpoint: str) -> str:
    """The base that a checkpoint names or holds. The authors' file does neither, and is for Qwen's."""
    index = {} if checkpoint == RELEASED_CHECKPOINT else read_index(locate(checkpoint))
    return index.get("base_model") or (checkpoint if "vae" in index else DEFAULT_BASE)
