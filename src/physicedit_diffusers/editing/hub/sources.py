"""A name as a file, a folder or a Hub repo. Commands ask this before they import torch."""

import hashlib
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import Any

from huggingface_hub import constants, get_cached_repo_tree, model_info, snapshot_download
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

INDEX_FILE = "model_index.json"
WEIGHT_SUFFIXES = (".safetensors", ".gguf")
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "token")
SECONDS_WITH_A_CACHE, SECONDS_WITHOUT = 3, 15  # to wait for the Hub
SECONDS_OF_DOUBT = 60  # after the Hub has failed, in which a cached model is taken without asking again
SAMPLES, SAMPLE_BYTES = 64, 2**16

_last_failure: dict[str, float] = {}  # by the Hub's address


@dataclass
class Source:
    name: str
    sizes: dict[str, int]  # of its files
    folder: Path | None  # where they are, or those that are cached
    commit: str | None = None  # of a Hub repo
    blobs: dict[str, str | None] = field(default_factory=dict)  # the Hub's digests of the files
    hub_options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_file(self) -> bool:
        return self.commit is None and Path(self.name).is_file()

    def missing(self, patterns: Sequence[str]) -> dict[str, int]:
        """The sizes of the files that `fetch` would download."""
        wanted = (name for name in self.sizes if any(fnmatchcase(name, pattern) for pattern in patterns))
        return {name: self.sizes[name] for name in wanted if not (self.folder and (self.folder / name).exists())}

    def fetch(self, patterns: Sequence[str]) -> Path:
        """A folder that holds at least the files that match."""
        is_forced = self.commit and self.hub_options.get("force_download")
        if self.folder is None or is_forced or self.missing(patterns):
            with explained_download(self.name):
                self.folder = Path(snapshot_download(self.name, allow_patterns=list(patterns), **self.hub_options))
        return self.folder

    def read_json(self, name: str) -> dict[str, Any]:
        """One of its small files, or nothing if it has none of this name."""
        return read_json(self.fetch([name]) / name) if name in self.sizes else {}

    @cached_property
    def identity(self) -> str:
        """What the results and runs of release 0.1.0 hold: a Hub repo's commit, or a digest of local weights."""
        if self.commit:
            return self.commit
        weights = [name for name in self.sizes if self.is_file or re.fullmatch(r"([^/]+/)?[^/]+\.safetensors", name)]
        in_order = sorted(weights, key=lambda name: (name.count("/"), name.split("/")))
        return _sampled_digest([self.fetch([]) / name for name in in_order])

    def digests(self, patterns: Sequence[str]) -> dict[str, str]:
        """Of each file that matches, but for cards and hidden files. A commit that changes other files leaves them."""
        if self.is_file:  # whose name does not matter
            return {"": _sampled_digest([Path(self.name)])}
        names = (name for name in sorted(self.sizes) if not re.search(r"(^|/)\.|\.md$", name))
        wanted = (name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))
        return {
            name: self.blobs.get(name) or self.commit or _sampled_digest([self.fetch([]) / name]) for name in wanted
        }


def is_hub_id(name: str | PathLike[str]) -> bool:
    """Whether a name stands for a Hub repo. It is an error if it stands for nothing."""
    if Path(name).exists():
        return False
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or name.endswith(WEIGHT_SUFFIXES):
        raise FileNotFoundError(f"{name} is no file or folder, and no Hub id of the form owner/name.")
    return True


def locate(name: str | PathLike[str] | Source, **hub_options: Any) -> Source:
    """List a model's files without downloading any. Where the Hub does not answer, the cache does."""
    if isinstance(name, Source):
        return name
    path = Path(name)
    if not is_hub_id(name):
        if path.is_file():
            return Source(str(name), {path.name: path.stat().st_size}, path.parent)
        return Source(str(name), _sizes_in(path), path)

    name, cause = str(name), "downloads are turned off"
    cached = _cached(name, hub_options)
    if cached and time.time() - _last_failure.get(constants.ENDPOINT, 0) < SECONDS_OF_DOUBT:
        return cached
    if not (hub_options.get("local_files_only") or constants.HF_HUB_OFFLINE):
        asked = {option: hub_options.get(option) for option in ("revision", "token")}
        try:
            seconds = SECONDS_WITH_A_CACHE if cached else SECONDS_WITHOUT
            info = model_info(name, timeout=seconds, files_metadata=True, **asked)
        except RevisionNotFoundError:
            raise
        except RepositoryNotFoundError as error:
            if not cached:
                raise FileNotFoundError(
                    f"{name} is no file or folder, and no Hub repo that you can read. "
                    "For a private one, run `hf auth login`."
                ) from error
        except Exception as error:  # the HTTP client's error classes differ between huggingface_hub's versions
            _last_failure[constants.ENDPOINT] = time.time()
            cause = f"the Hub at {constants.ENDPOINT} cannot be reached ({_in_a_line(error)})"
        else:
            files = info.siblings or []
            folder = cached.folder if cached and cached.commit == info.sha else None
            blobs = {file.rfilename: file.blob_id for file in files}
            return Source(
                name, {file.rfilename: file.size or 0 for file in files}, folder, info.sha, blobs, hub_options
            )
    if cached is None:
        raise ConnectionError(f"{name} is not cached, and {cause}.")
    return cached


@contextmanager
def explained_download(name: str) -> Iterator[None]:
    """The HTTP client's errors, which are no `OSError`, as one that says what to do."""
    try:
        yield
    except Exception as error:
        if isinstance(error, LocalEntryNotFoundError) or type(error).__module__.startswith("httpx"):
            raise ConnectionError(
                f"{name} is not wholly cached, and the Hub is out of reach or keeps breaking off "
                f"({_in_a_line(error)}). Try again: finished files are kept."
            ) from error
        raise


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


def _cached(name: str, hub_options: dict[str, Any]) -> Source | None:
    where: dict[str, Any] = {option: hub_options.get(option) for option in ("revision", "cache_dir")}
    try:
        folder = Path(snapshot_download(name, local_files_only=True, ignore_patterns="*", **where))
    except LocalEntryNotFoundError:
        return None
    offline = hub_options | {"local_files_only": True, "force_download": False}
    source = Source(name, _sizes_in(folder), folder, folder.name, hub_options=offline)
    source.blobs = {file: _blob_id(folder / file) for file in source.sizes}
    with suppress(CachedRepoTreeNotFoundError):  # older versions of huggingface_hub kept no list of a repo's files
        for file in get_cached_repo_tree(name, **where):
            source.sizes[file.path], source.blobs[file.path] = file.size, file.blob_id
    return source


def _blob_id(cached: Path) -> str | None:
    """Git's name for a file. The cache links to that or, for a large file, to the SHA-256 in its LFS pointer."""
    name = cached.readlink().name if cached.is_symlink() else None
    if name is None or len(name) != 64:
        return name
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize {cached.stat().st_size}\n"
    return hashlib.sha1(f"blob {len(pointer)}\0{pointer}".encode()).hexdigest()


def _sizes_in(folder: Path) -> dict[str, int]:
    """`rglob` alone would not look into a component's folder that is a link."""
    paths = (path for path in (*folder.rglob("*"), *folder.glob("*/*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in paths}


def _sampled_digest(files: list[Path]) -> str:
    """Large files are sampled, since a base has 57 GB."""
    summary = hashlib.sha256()
    for file in files:
        size = file.stat().st_size
        with file.open("rb") as stream:
            for start in range(0, size, max(SAMPLE_BYTES, size // SAMPLES)):
                stream.seek(start)
                summary.update(stream.read(SAMPLE_BYTES))
    return summary.hexdigest()[:24]


def _in_a_line(error: Exception) -> str:
    return shorten(f"{type(error).__name__}: {error}", 120)
