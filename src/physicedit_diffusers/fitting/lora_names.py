"""Further LoRAs as the commands name them, before any is fetched."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from ..editing.hub.contents import LORA_FILE, read_peft_config
from ..editing.hub.sources import Source, locate
from .defaults import LIGHTNING_LORA


@dataclass(frozen=True)
class Lora:
    source: Source
    file: str
    weight: float

    @property
    def size(self) -> int:
        return self.source.sizes[self.file]

    def digest(self) -> list[object]:
        config = read_peft_config(self.source, self.file)
        return [*self.source.digests([escape(self.file)]).values(), *filter(None, [config])]

    def fetch(self) -> Path:
        read_peft_config(self.source, self.file)  # downloads it beside the weights, where the loader looks for it
        return self.source.fetch([escape(self.file)]) / self.file


def find_loras(names: Iterable[str], lightning: bool = False) -> list[Lora]:
    """Each name is a file, a folder, `OWNER/REPO` or `OWNER/REPO/FILE`, and may end in `:WEIGHT`."""
    return [_find(*split_weight(name)) for name in (*names, *[LIGHTNING_LORA] * lightning)]


def split_weight(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition(":")
    try:
        weight = float(number.replace(",", "."))
    except ValueError:
        return text, 1.0
    return (name, weight) if name and math.isfinite(weight) else (text, 1.0)


def _find(name: str, weight: float) -> Lora:
    owner, *rest = name.split("/")
    is_in_a_repo = len(rest) > 1 and owner not in ("", ".", "..") and not Path(owner).exists()
    source = locate(f"{owner}/{rest[0]}" if is_in_a_repo else name)
    files = sorted(file for file in source.sizes if file.endswith(".safetensors"))
    if is_in_a_repo:
        files = [file for file in files if file == "/".join(rest[1:])]
    if not files:
        raise FileNotFoundError(f"There is no LoRA at {name}, which must be or hold a .safetensors file.")
    if len(files) > 1 and LORA_FILE not in files:
        raise ValueError(f"{name} holds several files. Name one, as in {name}/{files[0]}")
    return Lora(source, LORA_FILE if len(files) > 1 else files[0], weight)
