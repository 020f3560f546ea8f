"""Features on disk, named by a digest of everything that they were computed from."""

import hashlib
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load

from ..atomic import atomic_path
from ..editing.hub.checkpoint import write_weights
from .features import Features
from .notices import announce


class FeatureCache:
    def __init__(self, folder: Path, encoders_identity: bytes) -> None:
        self.folder, self.encoders_identity = folder, encoders_identity
        self.is_writable = True

    def entry(self, files: list[bytes]) -> Path:
        digests = [self.encoders_identity, *(hashlib.sha256(file).digest() for file in files)]
        key = hashlib.sha256(b"".join(digests)).hexdigest()
        return self.folder / key[:2] / f"{key}.safetensors"

    def write(self, entry: Path, features: Features) -> None:
        """The cache only saves time, so a disk that is full or read-only does not end the run."""
        if not self.is_writable:
            return
        try:
            with atomic_path(entry) as draft:
                write_weights(features, draft)
        except OSError as error:
            self.is_writable = False
            announce(
                f"The cache in {self.folder} takes no more features ({error.__cause__ or error}). Training goes on."
            )


def read_entry(entry: Path) -> Features | None:
    """`None` for an entry that is missing or cut short, which is then computed again."""
    try:
        return load(entry.read_bytes())
    except (OSError, SafetensorError):
        return None
