"""The release's files, in a folder or on the Hub."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from huggingface_hub import HfApi, hf_hub_url
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

from ...editing.hub.sources import is_hub_id
from ..packing import usable_cores
from ..video import UnreadableClip

HUB_CONNECTIONS = 16


class Listing(NamedTuple):
    """`files` maps each name to a stamp that changes with the file."""

    folders: list[str]
    files: dict[str, str]


class LocalTree:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.workers = usable_cores()

    def list(self, folder: PurePosixPath) -> Listing:
        listing = Listing([], {})
        for entry in os.scandir(self.root / folder):
            if entry.is_dir():
                listing.folders.append(entry.name)
            else:
                status = entry.stat(follow_symlinks=entry.is_file())  # a dangling link is listed, then found unreadable
                listing.files[entry.name] = f"{status.st_size} {status.st_mtime_ns}"
        return listing

    def read(self, path: PurePosixPath) -> bytes:
        return (self.root / path).read_bytes()

    def read_clip(self, path: PurePosixPath) -> bytes:
        try:
            return self.read(path)
        except OSError as error:
            raise UnreadableClip(f"the file does not open: {error.strerror}") from error


class HubTree:
    """One commit of a dataset repo.

    A file costs one plain request, which counts against the Hub's download limit and not its far lower API limit.
    Nothing is cached, since the clips end up in the shards.
    """

    root = PurePosixPath()

    def __init__(self, repo_id: str) -> None:
        self.repo_id = repo_id
        self.api = HfApi()
        self.workers = max(HUB_CONNECTIONS, usable_cores())
        # `HfApi.dataset_info` would give up at the first rate limit.
        with _reaching(f"{repo_id} is not a folder, and the Hub does not serve it as a dataset"):
            url = f"{self.api.endpoint}/api/datasets/{repo_id}?expand=sha"
            self.commit = json.loads(_get(url, retries=3))["sha"]

    def list(self, folder: PurePosixPath) -> Listing:
        with _reaching(f"The Hub did not list {folder}. Rerun the command to resume"):
            path = "/".join(folder.parts)
            entries = [*self.api.list_repo_tree(self.repo_id, path, revision=self.commit, repo_type="dataset")]
        return Listing(
            [PurePosixPath(entry.path).name for entry in entries if not isinstance(entry, RepoFile)],
            {PurePosixPath(entry.path).name: entry.blob_id for entry in entries if isinstance(entry, RepoFile)},
        )

    def read(self, path: PurePosixPath) -> bytes:
        with _reaching(f"The Hub did not send {path}. Rerun the command to resume"):
            return _get(hf_hub_url(self.repo_id, str(path), repo_type="dataset", revision=self.commit), retries=12)

    # A failed download says nothing about the clip, so it stops the run and loses no row.
    read_clip = read


Tree = LocalTree | HubTree


def open_tree(release: str | Path) -> Tree:
    return HubTree(str(release)) if is_hub_id(release) else LocalTree(Path(release))


def _get(url: str, retries: int) -> bytes:
    """After a 429, `http_backoff` waits for as long as the Hub says that the limit will last."""
    response = http_backoff("GET", url, headers=build_hf_headers(), timeout=60, max_retries=retries, max_wait_time=60)
    hf_raise_for_status(response)
    return response.content


@contextmanager
def _reaching(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # which HTTP library raises depends on the release of huggingface_hub
        raise ConnectionError(f"{failure}. Cause: {' '.join(str(error).split())}") from error
